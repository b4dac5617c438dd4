"""A simulator's time."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from time import monotonic

BEAT = 0.05  # s between looks at the time-outs: a tenth of the shortest of them
STALL = 0.15  # s without a beat that mean the simulator itself was held up


class Clock:
    """Runs with real time, and jumps ahead when a test says so."""

    def __init__(self) -> None:
        self._skipped = 0.0
        self._jumped = asyncio.Event()
        self._last_beat = monotonic()
        self._last_stall = -float("inf")

    def now(self) -> float:
        return monotonic() + self._skipped

    def advance(self, seconds: float) -> None:
        """Skip ahead. A client that is streaming audio counts as having streamed all the way."""
        self._skipped += seconds
        self._jumped.set()
        self._jumped = asyncio.Event()

    async def sleep(self, seconds: float) -> None:
        deadline = self.now() + seconds
        while (left := deadline - self.now()) > 0:
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, 3600)):  # `seconds` may be infinite
                    await self._jumped.wait()

    def steady_for(self) -> float:
        """Real seconds since the simulator was last held up. Only over these can a client be judged."""
        now = monotonic()
        return 0.0 if now - self._last_beat > STALL else now - self._last_stall

    async def beat(self, tick: Callable[[], None]) -> None:
        """Call `tick` on every beat, until cancelled."""
        self._last_beat = monotonic()
        while True:
            await asyncio.sleep(BEAT)
            now = monotonic()
            if now - self._last_beat > STALL:
                self._last_stall = now
            self._last_beat = now
            tick()
