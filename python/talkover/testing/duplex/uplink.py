"""The rules on the pace of the client's audio."""

from collections import deque
from time import monotonic

from talkover.testing.clock import Clock
from talkover.testing.duplex.options import Limits
from talkover.testing.duplex.wire import INPUT_RATE

WINDOW = 2.0  # s over which `Limits.burst` is counted


class Uplink:
    """Judges pace in real time, and only while the simulator itself has kept time."""

    def __init__(self, clock: Clock, limits: Limits) -> None:
        self._clock = clock
        self._limits = limits
        self._window: deque[tuple[float, int]] = deque()
        self._in_window = 0
        self.touch()

    def touch(self) -> None:
        """The client has shown that it is there."""
        self._real, self._simulated, self._gap_reported = monotonic(), self._clock.now(), False

    def overflows(self, size: int) -> bool:
        """Count `size` bytes of audio, and say whether they came too fast."""
        self.touch()
        self._window.append((self._real, size))
        self._in_window += size
        while self._window[0][0] < self._real - WINDOW:
            self._in_window -= self._window.popleft()[1]
        too_much = self._in_window > self._limits.burst * INPUT_RATE * 2
        # What piled up during a stall is read in one go just after it, and then fills a whole window.
        return too_much and self._clock.steady_for() > WINDOW + 0.5

    def new_gap(self) -> bool:
        """True once for each gap."""
        if self._gap_reported or self._silent_for() <= self._limits.gap:
            return False
        self._gap_reported = True
        return True

    def timed_out(self) -> bool:
        streaming = self._silent_for() <= Limits.gap
        return not streaming and self._clock.now() - self._simulated >= self._limits.no_audio

    def _silent_for(self) -> float:
        return min(monotonic() - self._real, self._clock.steady_for())
