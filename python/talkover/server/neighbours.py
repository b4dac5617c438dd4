"""Follows what other nodes do to the characters who are on a call here."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sized

from talkover.server.store.news import Item, News

logger = logging.getLogger(__name__)

BEAT_S = 0.5
"""Between looks at the store, each one query for the whole gateway. With no call it rests."""
OVERLAP_S = 10.0
"""How far before the last look the next one begins. Covers slow commits, and clocks that differ."""


class Neighbours:
    """Gives `act` the news of other nodes, for as long as `present` is not empty."""

    def __init__(self, news: News, present: Sized, act: Callable[[Item], Awaitable[None]]) -> None:
        self._news = news
        self._present = present
        self._act = act
        self._closing = asyncio.Event()
        self._following: asyncio.Task[None] | None = None

    def follow(self) -> None:
        if self._following is None:
            self._following = asyncio.create_task(self._beat(time.time()))

    async def aclose(self) -> None:
        self._closing.set()
        if self._following is not None:
            await self._following

    async def _beat(self, looked_at: float) -> None:
        known: set[Item] = set()
        failing = False
        while await self._pause() and self._present:
            began = time.time()
            try:
                items = await self._news.since(looked_at - OVERLAP_S)
                for item in sorted(items - known):
                    await self._act(item)
                known, looked_at, failing = items, began, False
            except Exception as error:  # Whatever it is, the beat must go on.
                if not failing:
                    logger.warning("uploads and deletions on other nodes wait: %s", error)
                failing = True
        self._following = None

    async def _pause(self) -> bool:
        """False if it is time to stop."""
        try:
            async with asyncio.timeout(BEAT_S):
                await self._closing.wait()
        except TimeoutError:
            return True
        return False
