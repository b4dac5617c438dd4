"""The tasks and results that this gateway holds, and the writes that keep the store in step."""

import asyncio
import time

from talkover.server.store.tasks import LEASE_S, Errand, Fate, Tasks

RENEW_S = LEASE_S / 5
"""Between renewals, so that several can fail before a lease runs out."""


class Ledger:
    """A change is written at the next `flush`, and kept until one succeeds."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self.held: dict[str, Errand] = {}
        self._changes: dict[str, tuple[Errand, Fate]] = {}
        self._unwritten: set[str] = set()
        self._writing = asyncio.Lock()
        self._renewed_at = 0.0

    def __bool__(self) -> bool:
        """It needs flushing, now or soon."""
        return bool(self.held or self._changes)

    def add(self, errand: Errand) -> None:
        """Hold a new one. If it is spoken before the next flush, the store never hears of it."""
        self._unwritten.add(errand.task_id)
        self.hold(errand)

    def hold(self, errand: Errand) -> None:
        self.held[errand.task_id] = errand
        self._changes[errand.task_id] = (errand, "held")

    def let_go(self, task_id: str, fate: Fate) -> None:
        if (errand := self.held.pop(task_id, None)) is None:
            return
        if fate == "spoken" and errand.request is None and task_id in self._unwritten:
            self._unwritten.remove(task_id)
            del self._changes[task_id]
        else:
            self._changes[task_id] = (errand, fate)

    def knows(self, task_id: str) -> bool:
        """The store's row is ours, or older than what we know."""
        return task_id in self.held or task_id in self._changes

    async def flush(self) -> None:
        """Commit the changes and renew the leases, or raise `StoreError`. The write outlives a cancel."""
        await asyncio.shield(self._write())

    async def _write(self) -> None:
        async with self._writing:
            now = time.monotonic()
            renew = list(self.held) if now - self._renewed_at >= RENEW_S else []
            if not (changes := list(self._changes.values())) and not renew:
                return
            self._unwritten.clear()
            await self._tasks.save(changes, renew)
            if renew:
                self._renewed_at = now
            for change in changes:
                if self._changes[change[0].task_id] is change:
                    del self._changes[change[0].task_id]
