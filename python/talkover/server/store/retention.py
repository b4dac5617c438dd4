"""Deletes messages and spoken tasks once they are older than the operator wants to keep."""

import asyncio
import logging
import time
from typing import Any

from sqlalchemy import Select, bindparam, delete, select

from talkover.server.store.database import Database, StoreError
from talkover.server.store.tables import messages, now_us, tasks

logger = logging.getLogger(__name__)

INTERVAL_S = 60.0
"""Between passes. One that finds nothing is two short queries."""
BATCH = 500
"""Rows in a transaction, which holds SQLite's write lock for a few milliseconds."""
PAUSE_S = 0.05
"""Between batches, so that other writers get their turn."""

# Ids rise with time, which spares every write an index by age. A row that a wrong clock dated in the future
# is passed over, or it would hold up all that follow.
_first = select(messages.c.id).where(messages.c.at_us <= bindparam("now")).order_by(messages.c.id)
_spoken = select(tasks.c.id).where(tasks.c.spoken_us < bindparam("oldest")).order_by(tasks.c.spoken_us)


def _batch(ids: Select[Any]) -> Select[Any]:
    """On PostgreSQL, each node that prunes gets rows of its own."""
    return ids.limit(BATCH).with_for_update(skip_locked=True)


class Retention:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._pruner: asyncio.Task[None] | None = None

    def start(self, days: float) -> None:
        self._pruner = asyncio.create_task(self._keep_pruning(days))

    async def aclose(self) -> None:
        if self._pruner is not None:
            self._pruner.cancel()
            await asyncio.wait([self._pruner])

    async def prune(self, days: float) -> int:
        """One pass. Returns how many rows it deleted."""
        times = {"now": now_us(), "oldest": now_us(-min(days * 86_400, time.time()))}
        total = 0
        for removal in (
            delete(messages).where(messages.c.id.in_(_batch(_first)), messages.c.at_us < bindparam("oldest")),
            delete(tasks).where(tasks.c.id.in_(_batch(_spoken))),
        ):
            while True:
                async with self._database.transaction() as connection:
                    deleted = (await connection.execute(removal, times)).rowcount
                if not deleted:
                    break
                total += deleted
                await asyncio.sleep(PAUSE_S)
        return total

    async def _keep_pruning(self, days: float) -> None:
        while True:
            try:
                logger.debug("deleted %d rows of old history", await self.prune(days))
            except StoreError as error:
                logger.warning("old history is not deleted yet: %s", error)
            await asyncio.sleep(INTERVAL_S)
