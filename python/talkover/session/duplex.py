"""Duplex mode: both sides stream without pause, and the engine decides when a turn is over."""

import time

from talkover.session.base import Session
from talkover.session.gate import Hold
from talkover.session.overlap import Overlap
from talkover.session.parties import Caller, Front, SessionSettings, Wishes
from talkover.session.replies import Reply
from talkover.stream.line import Line


class DuplexSession(Session):
    """It has no states: the whole call is one turn, and every reply plays until the user talks over it."""

    def __init__(
        self, line: Line, front: Front, caller: Caller, wishes: Wishes, settings: SessionSettings, turn: bytes
    ) -> None:
        self._turn = turn
        overlap = Overlap(self) if settings.pause_on_speech else None
        super().__init__(line, front, caller, wishes, settings, turns=False, playback=overlap)
        if overlap:
            line.on_overlap = overlap.on_step
            line.pause_on_speech(True)

    @property
    def turn(self) -> bytes:
        return self._turn

    @property
    def may_speak(self) -> bool:
        return True

    def opened(self) -> None:
        self.line.open_mic()
        self.front.listening(self._turn, "start")
        self.line.stream(self._turn, self.settings.frame_ms)
        if self.settings.greeting:
            self.gate.hold(Hold.ANSWER, time.monotonic())
            self.conversation.say(self.settings.greeting)

    async def vacate(self, caller: Caller) -> Caller:
        self.line.pause_on_speech(False)
        return await super().vacate(caller)

    def interrupt(self) -> None:
        self.cut_replies()

    def type(self, text: str) -> None:
        """Typed text interrupts, as speech does."""
        if refusal := self.refusal(text):
            self.front.failed(self._turn, refusal)
        elif text := text.strip():
            self.line.interrupt()
            self.conversation.interrupt()
            self.gate.interrupt()
            self.ask(text)

    def await_microphone(self) -> None:
        self.gate.hold(Hold.DEFERRED, time.monotonic())
        self.line.on_drained = self._on_drained
        self.line.probe(0)

    def _on_drained(self, probe: int) -> None:
        self.gate.release(Hold.DEFERRED)
        self.changed()

    def on_speech(self) -> None:
        """Playout has been cut already."""

    def on_transcript(self, text: str) -> None:
        if text:
            self.heard(self._turn, text)

    def on_reply(self, reply: Reply) -> None:
        self.replies.play(reply, self._turn)

    def on_reply_ended(self, reply: Reply) -> None:
        """Its ending has gone out with it."""
