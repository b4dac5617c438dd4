"""Finds the utterances in an uplink, and gives each the words of a script's turn."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from talkover.testing.script import Turn
from talkover.testing.sound import DELTA_EVERY, DELTA_GROWTH, FRAME, ONSET, Ear

FRAME_MS = round(1000 * FRAME)


class Heard(NamedTuple):
    """A step in an utterance. `text` is all of it so far, and the times count from the first audio."""

    stage: Literal["start", "guess", "end"]
    turn: Turn
    text: str
    start_ms: int
    end_ms: int


class Hearing:
    """Counts in frames of audio, not in time, so a slow machine hears the same utterances."""

    def __init__(self, next_turn: Callable[[], Turn], rate: int, pause: float, revise: bool = False) -> None:
        self.pause = pause  # s of silence that end an utterance; if infinite, only `commit` does
        self.turn: Turn | None = None  # of the utterance under way
        self.ms = 0  # of audio so far
        self._next_turn = next_turn
        self._ear = Ear(rate)
        self._revise = revise
        self._voiced = self._guesses = self._start_ms = self._end_ms = 0

    @property
    def quiet_ms(self) -> int:
        return self.ms - self._end_ms

    def feed(self, pcm: bytes) -> Iterator[Heard]:
        for voiced in self._ear.frames(pcm):
            paused = self.quiet_ms >= 1000 * self.pause
            self.ms += FRAME_MS
            if voiced:
                if paused:
                    self.forget()  # new speech buries a stalled transcript
                yield from self._on_speech()
            elif self.turn is None:
                self._voiced = 0
            elif self.quiet_ms >= 1000 * self.pause and self.turn.transcript != "stalled":
                yield from self.commit()

    def commit(self) -> Iterator[Heard]:
        """End the utterance under way, if there is one."""
        turn = self.turn
        self.forget()
        if turn and turn.transcript not in ("lost", "missed"):
            text = "" if turn.transcript == "failed" else turn.heard
            yield Heard("end", turn, text, self._start_ms, self._end_ms)

    def pretend(self, turn: Turn) -> Iterator[Heard]:
        """Go through a whole utterance without audio."""
        self.turn, self._start_ms = turn, self.ms
        self.ms = self._end_ms = self.ms + ONSET * FRAME_MS
        if turn.transcript != "missed":
            yield Heard("start", turn, "", self._start_ms, self._end_ms)
            yield Heard("guess", turn, turn.heard, self._start_ms, self._end_ms)
        if turn.transcript != "stalled":
            yield from self.commit()

    def restart(self) -> None:
        """Recognise the utterance under way again, from its start."""
        self._guesses = 0

    def forget(self) -> None:
        self.turn, self._voiced = None, 0

    def _on_speech(self) -> Iterator[Heard]:
        self._voiced += 1
        self._end_ms = self.ms
        if self.turn is None and self._voiced == ONSET:
            self.turn, self._guesses, self._start_ms = self._next_turn(), 0, self.ms - ONSET * FRAME_MS
        turn = self.turn
        if turn is None or turn.transcript == "missed" or (self._voiced - ONSET) % DELTA_EVERY:
            return
        if not self._guesses:
            yield Heard("start", turn, "", self._start_ms, self._end_ms)
        self._guesses += 1
        if turn.transcript != "failed" and (text := turn.heard[: self._guesses * DELTA_GROWTH]):
            if self._revise and self._guesses % 2 and text != turn.heard:
                text = text[:-1] + "~"
            yield Heard("guess", turn, text, self._start_ms, self._end_ms)
