"""Gives the memory of ended calls back to the system.

A call's objects refer to each other, so they wait for a full collection, which a quiet process never makes.
glibc then keeps whatever is freed below a block in use, and SQLite a cache for each connection. Left alone,
a process stays as large as in its worst minute.
"""

import asyncio
import ctypes
import gc
from contextlib import suppress

from talkover.server.calls import Calls
from talkover.server.store import Store, StoreError

DELAY_S = 2.0
"""For the rest of a wave of calls to end, and for their history to be written."""
SHARE = 0.25
"""Ended calls for each live one, at which to sweep. Python's collector spaces its own passes likewise."""
MIN_CALLS = 32
"""Fewer hold too little to be worth a pause in the calls that go on."""

_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
"""Only glibc has it."""


class Sweeper:
    """A sweep takes time in proportion to the live calls, so its cost for each ended one is constant."""

    def __init__(self, calls: Calls, store: Store) -> None:
        self._calls = calls
        self._store = store
        self._ended = 0
        self._sweeping: asyncio.Task[None] | None = None
        calls.on_ended = self._on_ended

    async def aclose(self) -> None:
        self._calls.on_ended = None
        if self._sweeping is not None:
            self._sweeping.cancel()
            await asyncio.wait([self._sweeping])

    def _is_due(self) -> bool:
        live = self._calls.live
        return self._ended >= (max(SHARE * live, MIN_CALLS) if live else 1)

    def _on_ended(self) -> None:
        self._ended += 1
        if self._sweeping is None and self._is_due():
            self._sweeping = asyncio.create_task(self._sweep())

    async def _sweep(self) -> None:
        while self._is_due():
            await asyncio.sleep(DELAY_S)
            with suppress(StoreError):
                await self._store.drop_caches()
            if self._is_due():  # A new call may have begun.
                self._ended = 0
                gc.collect()
                if _trim:
                    _trim(0)
        self._sweeping = None
