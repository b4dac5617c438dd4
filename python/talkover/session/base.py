"""What every mode shares: the engine's conversation, the history, the tools and the newest picture."""

import logging
import secrets
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from typing import Any

from talkover.agent.toolkit import Tool, Toolkit
from talkover.engines.base import Brief, Message
from talkover.errors import TalkoverError
from talkover.session.parties import Caller, Front, SessionSettings, Wishes
from talkover.session.replies import Replies, Reply
from talkover.stream.chunk import Chunk
from talkover.stream.line import Line

logger = logging.getLogger(__name__)

HISTORY = 40
"""Messages that a call keeps at hand: twenty rounds."""


class Session(ABC):
    """Implements `engines.base.Listener`. A mode supplies the abstract methods."""

    def __init__(
        self, line: Line, front: Front, caller: Caller, wishes: Wishes, settings: SessionSettings, turns: bool
    ) -> None:
        self.id = secrets.token_hex(6)
        self.line = line
        self.front = front
        self.settings = settings
        self.engine = caller.engine
        self.toolkit = Toolkit(settings.tool_timeout_s, caller.tools)
        self.replies = Replies(line, front, self, aligned=caller.engine.aligns_text, text_first=turns)
        self._history = deque(caller.history, maxlen=HISTORY)
        self._remember = caller.remember
        self._image: tuple[bytes, float] | None = None
        if caller.image is not None:
            self.see(*caller.image)
        brief = Brief(
            self.id,
            self._history,
            self.toolkit,
            instructions=caller.instructions,
            voice=wishes.voice or caller.voice,
            language=wishes.language,
            turns=turns,
            image=self._newest_image,
            image_note=wishes.image_note,
        )
        self.conversation = caller.engine.open(line, brief, self)
        line.on_overflow = self._on_overflow

    @property
    @abstractmethod
    def turn(self) -> bytes | None:
        """The turn that the engine's output belongs to now, if any."""

    @abstractmethod
    def on_speech(self) -> None:
        """The engine hears the user."""

    @abstractmethod
    def on_transcript(self, text: str) -> None:
        """An utterance is over. Blank if nothing was understood."""

    @abstractmethod
    def on_reply(self, reply: Reply) -> None:
        """A reply has shown itself. Have `replies` play it or drop it, now or later."""

    @abstractmethod
    def on_reply_ended(self, reply: Reply) -> None:
        """Playout is through with a reply that was played, whole or in part."""

    async def start(self) -> None:
        """Return once the engine is listening, or raise why it cannot."""
        await self.conversation.start()

    async def aclose(self) -> None:
        """Stop the engine. Safe to repeat."""
        await self.conversation.aclose()

    def set_device_tools(self, tools: Iterable[Tool]) -> None:
        self.toolkit.set_device_tools(tools)
        self.conversation.tools_changed()

    def see(self, jpeg: bytes, lifetime_s: float) -> None:
        """Keep a picture for the model, in place of any earlier one."""
        if self.engine.sees_images:
            self._image = (jpeg, time.monotonic() + lifetime_s)

    def record(self, message: Message) -> None:
        self._history.append(message)
        self._remember(message)

    def on_chunk(self, chunk: Chunk) -> None:
        if chunk.label == "assistant":
            self.replies.take(chunk)
            return
        if chunk.bos:
            self.replies.retire_own()
            self.on_speech()
        if chunk.eos:
            text = chunk.part.strip() if isinstance(chunk.part, str) and not chunk.error else ""
            if text:
                self.record(Message("user", text))
            self.on_transcript(text)

    def on_usage(self, usage: dict[str, Any]) -> None:
        logger.debug("call %s used %s", self.id, usage)

    def on_error(self, error: TalkoverError) -> None:
        logger.warning("call %s: %s", self.id, error)
        if (turn := self.turn) is not None:
            self.front.failed(turn, "turn failed")

    def on_closed(self, error: TalkoverError | None) -> None:
        self.front.hang_up(error)

    def _newest_image(self) -> bytes | None:
        return self._image[0] if self._image and time.monotonic() < self._image[1] else None

    def _on_overflow(self) -> None:
        logger.warning("call %s: the microphone is too far ahead of the provider", self.id)
        if (turn := self.turn) is not None:
            self.front.failed(turn, "over two minutes of audio are waiting; the oldest is dropped")
