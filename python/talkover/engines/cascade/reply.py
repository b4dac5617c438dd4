"""One reply: text is cut into sentences, and each goes out with its own audio."""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace

from talkover.engines.base import ToolSpec
from talkover.engines.cascade.call import Call, Deed
from talkover.engines.cascade.flow import only, route_id
from talkover.errors import ProviderError, TalkoverError
from talkover.stream.chunk import INTERRUPTED, TEXT, Chunk, pcm_rate
from talkover.stream.text import Sentences, Speakable

LEAD = 5.0
"""Seconds of audio ahead of real time at which synthesis rests. Enough to make the longest sentence."""
MAX_REPLY = 20_000
"""Characters, or about 20 minutes of speech. A model that says more is stuck in a loop."""


@dataclass(slots=True)
class _HeldTools:
    """A reply to words that may not be the user's last must not act."""

    owner: Call
    released: asyncio.Event
    deeds: list[Deed] = field(default_factory=list)

    def specs(self) -> Sequence[ToolSpec]:
        return self.owner.brief.tools.specs()

    async def call(self, name: str, arguments: str) -> str:
        await self.released.wait()
        work = self.owner.spawn(self.owner.brief.tools.call(name, arguments))
        self.deeds.append(Deed(name, arguments, work))
        return await asyncio.shield(work)


class Reply:
    """Answers `text` in the light of the history as it is now, or with `verbatim` reads it out.

    It can be started early as a draft: nothing leaves it until it is released.
    """

    def __init__(self, call: Call, text: str, *, verbatim: bool = False) -> None:
        self._call = call
        self._text = text
        self._verbatim = verbatim
        self._released = asyncio.Event()
        self._tools = _HeldTools(call, self._released)
        self._brief = replace(call.brief, history=call.history(), tools=self._tools)
        self._image = call.brief.image()
        self._route = route_id()
        self._task: asyncio.Task[None] | None = None
        self._on_end: Callable[[], None] = lambda: None
        self._begun = self._ended = self._model_failed = False
        self._plays_until = 0.0

    def answers(self, text: str) -> bool:
        """Whether a new reply to `text` would start from the same facts."""
        brief = self._call.brief
        return (text, self._call.history(), brief.image()) == (self._text, self._brief.history, self._image)

    def start(self) -> None:
        self._task = self._task or self._call.spawn(self._run())

    def release(self, on_end: Callable[[], None]) -> None:
        """Let it out. `on_end` is called just before its EOS, unless it is stopped."""
        self._on_end = on_end
        self._released.set()
        self.start()

    def discard(self) -> None:
        """Stop it without a word."""
        self._ended = True
        if self._task:
            self._task.cancel()

    def stop(self, error: str = INTERRUPTED) -> None:
        """Stop it with an EOS."""
        if not self._ended:
            self.discard()
            self._call.deeds.extend(self._tools.deeds)
            self._call.listener.on_chunk(Chunk(self._route, "model", "assistant", eos=True, error=error))

    async def _run(self) -> None:
        end = Chunk(self._route, "model", "assistant", eos=True)
        try:
            speakable = Speakable()
            async with aclosing(self._pieces()) as pieces:
                async for piece in pieces:
                    await self._speak(piece, speakable.clean(piece))
        except TalkoverError as error:
            gap = " " if self._begun else ""
            await self._send()
            self._call.listener.on_error(error)
            end.error = str(error)
            if isinstance(error, ProviderError):
                end.error_code, end.retryable = error.code, error.retryable
            if self._model_failed and (apology := self._call.apology):
                with suppress(TalkoverError):
                    await self._speak(gap + apology, apology)
        await self._send()
        if not self._ended:
            self._ended = True
            self._on_end()
            self._call.listener.on_chunk(end)

    async def _pieces(self) -> AsyncGenerator[str, None]:
        sentences, length = Sentences(first_clause=True), 0
        source = only(Chunk(route_id(), "user", None, self._text, TEXT, bos=True, eos=True))
        script = source if self._verbatim else self._call.stages.run("model", self._brief, source)
        try:
            async with aclosing(script):
                async for chunk in script:
                    if isinstance(chunk.part, str):
                        length += len(chunk.part)
                        if length > MAX_REPLY:
                            raise ProviderError(f"a reply may have at most {MAX_REPLY} characters")
                        for piece in sentences.feed(chunk.part):
                            yield piece
                    if chunk.eos and (piece := sentences.flush()):
                        yield piece
        except TalkoverError:
            self._model_failed = True
            raise
        if piece := sentences.flush():
            yield piece

    async def _speak(self, text: str, speech: str) -> None:
        chunks = [Chunk(self._route, "model", "assistant", text, TEXT)]
        if speech:
            if not self._brief.turns:
                await asyncio.sleep(max(self._plays_until - LEAD - time.monotonic(), 0))
            source = only(Chunk(route_id(), "model", "assistant", speech, TEXT, bos=True, eos=True))
            async with aclosing(self._call.stages.run("voice", self._brief, source)) as audio:
                async for chunk in audio:
                    if chunk.part and isinstance(chunk.part, bytes):
                        seconds = len(chunk.part) / 2 / pcm_rate(chunk.mime)
                        chunks.append(Chunk(self._route, "model", "assistant", chunk.part, chunk.mime))
                        await self._send(*chunks)
                        chunks.clear()
                        self._plays_until = max(self._plays_until, time.monotonic()) + seconds
        await self._send(*chunks)

    async def _send(self, *chunks: Chunk) -> None:
        await self._released.wait()
        if not self._begun:
            self._begun = True
            chunks = (Chunk(self._route, "model", "assistant", bos=True), *chunks)
        for chunk in chunks:
            if not self._ended:  # the listener may interrupt from inside `on_chunk`
                self._call.listener.on_chunk(chunk)
