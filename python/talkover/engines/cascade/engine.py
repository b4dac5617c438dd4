"""The cascade as a gateway engine, and as a transformer that needs no server."""

import asyncio
import logging
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from talkover.engines.base import Brief, Conversation, Engine, Listener, Message, NoTools
from talkover.engines.cascade.call import Call
from talkover.engines.cascade.conversation import CascadeConversation
from talkover.engines.cascade.flow import Emit, emitted, route_id
from talkover.engines.cascade.stages import Briefed, Stages
from talkover.errors import TalkoverError
from talkover.stream.chunk import Chunk
from talkover.stream.line import Line
from talkover.stream.routes import is_script, is_speech, sort

APOLOGY = "Sorry, something went wrong."
HISTORY = 100
"""Messages that `transform` remembers: more than a model is given."""


class Cascade(Engine):
    """Hears, thinks and speaks with `stages`. `apology` is said when the model fails."""

    reads_text = True
    aligns_text = True
    relays = True

    def __init__(self, stages: Stages, *, apology: str = APOLOGY) -> None:
        self.stages = stages
        self.apology = apology
        self.calls_tools = getattr(stages.model, "calls_tools", isinstance(stages.model, Briefed))
        self.instructions = getattr(stages.model, "instructions", None)
        self.sees_images = getattr(stages.model, "sees", False)

    def open(self, line: Line, brief: Brief, listener: Listener) -> Conversation:
        conversation = CascadeConversation(Call(self.stages, brief, listener, self.apology))
        line.tap(conversation.on_mic)
        return conversation

    def transform(
        self, source: AsyncIterable[Chunk], brief: Brief | None = None
    ) -> AsyncGenerator[Chunk, None]:
        """Hold a conversation: audio and typed text in, transcripts and spoken replies out.

        Each text chunk is one question. With `brief.turns`, each audio route is one utterance. When
        `source` ends, so does the output, after the last reply. Closing the output stops every stage.
        """
        return emitted(partial(self._converse, source, brief or Brief(route_id(), (), NoTools())))

    async def _converse(self, source: AsyncIterable[Chunk], brief: Brief, emit: Emit) -> None:
        log = _Log(brief.history, emit)
        call = Call(self.stages, replace(brief, history=log.history), log, self.apology)
        conversation = CascadeConversation(call)
        route = None
        try:
            await conversation.start()
            async for chunk, own in sort(source, lambda chunk: is_speech(chunk) or is_script(chunk)):
                if not own:
                    emit(chunk)
                    continue
                if isinstance(chunk.part, str):
                    if chunk.part.strip():
                        conversation.ask(chunk.part)
                        log.history.append(Message("user", chunk.part))
                    continue
                if chunk.part and chunk.stream_id != route:
                    route = chunk.stream_id
                    conversation.begin_utterance()
                if chunk.stream_id == route:
                    conversation.hear(chunk)
                if chunk.eos and chunk.stream_id == route:
                    route = None
                    conversation.end_utterance()
                await asyncio.sleep(0)  # a file's chunks must not pile up ahead of the detector
                log.check()
            await conversation.drain()
            log.check()
        finally:
            await conversation.aclose()


class _Log:
    """Keeps the history where there is no session. What was given out counts as heard."""

    def __init__(self, history: Sequence[Message], emit: Emit) -> None:
        self.history = deque(history, maxlen=HISTORY)
        self._emit = emit
        self._said = ""
        self._fatal: TalkoverError | None = None

    def check(self) -> None:
        if self._fatal:
            raise self._fatal

    def on_chunk(self, chunk: Chunk) -> None:
        text = chunk.part if isinstance(chunk.part, str) else ""
        if chunk.label == "assistant":
            self._said += text
            if chunk.eos and self._said:
                self.history.append(Message("model", self._said, interrupted=bool(chunk.error)))
                self._said = ""
        elif chunk.eos and text and not chunk.error:
            self.history.append(Message("user", text))
        self._emit(chunk)

    def on_usage(self, usage: dict[str, Any]) -> None:
        """A cascade reports none."""

    def on_error(self, error: TalkoverError) -> None:
        logging.getLogger(__name__).warning("%s", error)

    def on_closed(self, error: TalkoverError | None) -> None:
        self._fatal = error
