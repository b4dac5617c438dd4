"""What every mode shares: the engine's conversation, the history, the tools and the newest picture."""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from talkover import metrics
from talkover.agent.toolkit import Tool, Toolkit
from talkover.engines.base import Brief, Message, Playback
from talkover.errors import TalkoverError
from talkover.session.gate import Gate, Hold
from talkover.session.liaison import LIAISONS, Liaison
from talkover.session.parties import Caller, Front, SessionSettings, Wishes
from talkover.session.replies import Replies, Reply
from talkover.stream.chunk import Chunk
from talkover.stream.line import Line

logger = logging.getLogger(__name__)

HISTORY = 40
"""Messages that a call keeps at hand: twenty rounds."""
MAX_TEXT = 16_000
"""Characters typed or dictated in one turn."""
_LAST_PROBE = (1 << 32) - 1


class Session(ABC):
    """Implements `engines.base.Listener`. A mode supplies the abstract methods."""

    def __init__(
        self,
        line: Line,
        front: Front,
        caller: Caller,
        wishes: Wishes,
        settings: SessionSettings,
        turns: bool,
        playback: Playback | None = None,
    ) -> None:
        self.id = line.context["call_id"]
        self.npcid = caller.npcid
        self.instructions = caller.instructions
        self.line = line
        self.front = front
        self.settings = settings
        self.engine = caller.engine
        self.toolkit = Toolkit(settings.tool_timeout_s, caller.tools)
        self.replies = Replies(line, front, self, aligned=caller.engine.aligns_text, text_first=turns)
        self._history = deque(caller.history, maxlen=HISTORY)
        self._remember = caller.remember
        self._desk = caller.desk
        self.gate = Gate()
        self._vacating = False
        self._speech_at: float | None = None
        self._asked_at: float | None = None
        self.liaison: Liaison | None = None
        self._image: tuple[bytes, float, float] | None = None
        """A JPEG, when it stops counting, and when it came."""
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
            playback=playback,
            image=self.newest_image,
            image_note=wishes.image_note,
        )
        self.brief = self.liaise().rebrief(brief) if caller.desk and caller.desk.plan.mode else brief
        self.conversation = caller.engine.open(line, self.brief, self)
        line.on_overflow = self._on_overflow

    @property
    @abstractmethod
    def turn(self) -> bytes | None:
        """The turn that the engine's output belongs to now, if any."""

    @property
    @abstractmethod
    def may_speak(self) -> bool:
        """The device has no turn open that something unasked would break into."""

    @property
    def has_task(self) -> bool:
        return self.liaison is not None and self.liaison.job is not None

    @abstractmethod
    def interrupt(self) -> None:
        """The device wants no more of the reply that is playing or due."""

    def opened(self) -> None:  # noqa: B027
        """The engine is listening."""

    def open_turn(self) -> None:  # noqa: B027
        """The liaison is about to speak. `settle` must follow."""

    def settle(self) -> None:  # noqa: B027
        """The liaison may have nothing more to say."""

    def await_microphone(self) -> None:  # noqa: B027
        """The microphone was held back. Keep the gate shut until that audio has reached the engine."""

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
        if self._desk is None or not await self._desk.parking.resume(self):
            await self.conversation.start()
        self.opened()
        if self._desk is not None:
            self._desk.join(self)

    async def aclose(self) -> None:
        """Stop the engine. Safe to repeat."""
        self._leave()
        await self.conversation.aclose()

    def park(self) -> bool:
        """The device has gone. True if the desk now has the session and its line; else `aclose` follows."""
        if self._desk is None or self.liaison is None or (job := self.liaison.job) is None:
            return False
        self._leave()
        return self._desk.unattended(self.npcid) is job and self._desk.parking.park(self, job)

    def _leave(self) -> None:
        if self.liaison is not None:
            self.liaison.close()
        if self._desk is not None:
            self._desk.leave(self)
        self.toolkit.set_device_tools(())  # a task may outlive the device

    async def vacate(self, caller: Caller) -> Caller:
        """Close, and leave the line to another session. Returns `caller` with the history as it is now."""
        self._vacating = True
        self.interrupt()
        await self._catch_up()
        await self.aclose()
        await self._catch_up()
        self.line.ended_handlers.clear()
        return replace(caller, history=list(self._history))

    async def _catch_up(self) -> None:
        """Shut the microphone, and wait until the shard has reported on every command so far."""
        reported = asyncio.Event()
        self.line.on_drained = lambda probe: reported.set() if probe == _LAST_PROBE else None
        self.line.close_mic()
        self.line.discard_mic()
        self.line.probe(_LAST_PROBE)
        await reported.wait()

    def cut_replies(self) -> None:
        """Nothing more is played, sent or done for the user's last request."""
        self.gate.interrupt()
        self.replies.disown()
        self.line.interrupt()
        self.conversation.interrupt()

    def refusal(self, text: str, dictated: bool = False) -> str | None:
        """Why this text cannot be answered or spoken, if it cannot."""
        if len(text) > MAX_TEXT:
            return f"text too long: the limit is {MAX_TEXT} characters"
        if not dictated and self.brief.answers and not self.engine.reads_text:
            return "this engine cannot answer typed text"
        return None

    def ask(self, text: str) -> None:
        """Have typed text answered. It must have no `refusal`."""
        if not self.brief.answers:
            self.record(Message("user", text))
            self.liaise().on_request(text)
            return
        self.gate.interrupt()
        if self.liaison is not None:
            self.liaison.on_utterance(None, text)
        self.conversation.ask(text)
        self.record(Message("user", text))

    def liaise(self) -> Liaison:
        """A call without an agent has none until its first push."""
        if self.liaison is None:
            assert self._desk is not None
            self.liaison = LIAISONS[self._desk.plan.mode](self, self._desk)
        return self.liaison

    def changed(self) -> None:
        """Something has happened that whoever waits to speak must look at."""
        if self.liaison is not None:
            self.liaison.floor.changed()

    def heard(self, turn: bytes, text: str) -> None:
        """The user has said this, and awaits an answer."""
        self.front.heard(turn, text)
        if self.liaison is not None:
            self.liaison.on_request(text)

    def on_new_reply(self, reply: Reply) -> None:
        if self._asked_at is not None:
            metrics.thinking.observe(time.monotonic() - self._asked_at)
            self._asked_at = None
        self.gate.release(Hold.ANSWER)
        if self.liaison is not None:
            self.liaison.floor.on_reply(reply)
        self.on_reply(reply)
        self.changed()

    def set_device_tools(self, tools: Iterable[Tool]) -> None:
        self.toolkit.set_device_tools(tools)
        self.conversation.tools_changed()

    @property
    def sees(self) -> bool:
        return self.engine.sees_images or bool(self.liaison and self.liaison.has_agent)

    def see(self, jpeg: bytes, lifetime_s: float, age_s: float = 0) -> None:
        """Keep a picture for the model, unless the one that it has is newer."""
        taken_at = time.monotonic() - age_s
        if self.sees and (self._image is None or taken_at >= self._image[2]):
            self._image = (jpeg, taken_at + lifetime_s, taken_at)

    def record(self, message: Message) -> None:
        self._history.append(message)
        self._remember(message)

    def on_chunk(self, chunk: Chunk) -> None:
        if chunk.label == "assistant":
            self.replies.take(chunk)
            return
        text = chunk.part.strip() if isinstance(chunk.part, str) and not chunk.error else ""
        if self.liaison is not None:
            self.liaison.on_utterance(chunk.stream_id, text)
        if chunk.bos:
            self._speech_at, self._asked_at = time.monotonic(), None
            self.gate.interrupt()
            self.gate.hold(Hold.SPEECH, self._speech_at)
            self.replies.retire_own()
            self.on_speech()
        if chunk.eos:
            self.gate.release(Hold.SPEECH)
            if text and self.brief.answers and self.turn is not None and not self.replies:
                self.gate.hold(Hold.ANSWER, time.monotonic())
            if text:
                self._asked_at = time.monotonic()
                metrics.hearing.observe(self._asked_at - (self._speech_at or self._asked_at))
                self.record(Message("user", text))
            self.on_transcript(text)
        self.changed()

    def on_usage(self, usage: dict[str, Any]) -> None:
        metrics.count_usage(usage)

    def on_error(self, error: TalkoverError) -> None:
        logger.warning("%s", error, extra=self.line.context)
        metrics.count_error(error)
        if (turn := self.turn) is not None:
            self.front.failed(turn, "turn failed")

    def on_closed(self, error: TalkoverError | None) -> None:
        if not self._vacating:
            self.front.hang_up(error)

    def newest_image(self) -> bytes | None:
        return self._image[0] if self._image and time.monotonic() < self._image[1] else None

    def _on_overflow(self) -> None:
        logger.warning("the microphone is too far ahead of the provider", extra=self.line.context)
        if (turn := self.turn) is not None:
            self.front.failed(turn, "over two minutes of audio are waiting; the oldest is dropped")
