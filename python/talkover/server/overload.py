"""Whether the shards have time for one more call."""

import asyncio
import math
from collections.abc import Callable

SETTLE_S = 1.0
"""Two of the windows over which a shard measures its load, so that one of them is whole."""


class Overload:
    """Turns calls away while every shard is past `limit`.

    Setting calls up takes time from a shard that shares its core, so a wave of them looks like overload
    well before it is. If calls were let in just now, the next ones wait until the load has been measured
    without that work, and as many as fit then come in.
    """

    def __init__(self, limit: float, load: Callable[[], float], live: Callable[[], int]) -> None:
        self._limit = limit
        self._load = load
        self._live = live
        self._settled_at = -math.inf
        self._measuring: asyncio.Future[float] | None = None

    async def admits(self) -> bool:
        """Takes at most `SETTLE_S`. After a yes, the call must be counted before the next `await`."""
        loop = asyncio.get_running_loop()
        if self._measuring is None and self._load() > self._limit:
            if loop.time() >= self._settled_at:
                return False
            self._measuring = loop.create_future()
            loop.call_at(self._settled_at, self._measure, self._measuring)
        if self._measuring is not None:
            fitting = await asyncio.shield(self._measuring)
            if self._live() + 1 > fitting:
                return False
        self._settled_at = loop.time() + SETTLE_S
        return True

    def _measure(self, fitting: asyncio.Future[float]) -> None:
        self._measuring, load = None, self._load()
        fitting.set_result(self._live() * self._limit / load if load else math.inf)
