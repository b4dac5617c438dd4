"""Provider sessions that outlive a hang-up, so that a task's result can still be attached to its question."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING

from talkover.agent.job import Job

if TYPE_CHECKING:
    from talkover.session.base import Session


@dataclass(slots=True)
class _Parked:
    session: "Session"
    job: Job
    expiry: asyncio.TimerHandle


class Parking:
    """Holds at most one session for each character, and owns its line."""

    def __init__(self, grace_s: float) -> None:
        self._grace_s = grace_s
        self._parked: dict[str, _Parked] = {}
        self._closing: set[asyncio.Task[None]] = set()

    def park(self, session: "Session", job: Job) -> bool:
        """Take a session whose device has left `job` unattended, if its engine can keep one."""
        if not (self._grace_s and job.task.delegated and session.conversation.park()):
            return False
        self._evict(session.npcid)
        expiry = asyncio.get_running_loop().call_later(self._grace_s, self._evict, session.npcid)
        self._parked[session.npcid] = _Parked(session, job, expiry)
        return True

    async def resume(self, session: "Session") -> bool:
        """Start a new call on its character's parked provider session, or else close that one."""
        if (parked := self._parked.pop(session.npcid, None)) is None:
            return False
        earlier = parked.session
        try:
            if _setup(earlier) != _setup(session):
                return False
            if resumed := await session.conversation.take_over(earlier.conversation):
                session.liaise().follow(earlier.liaise(), parked.job)
            return resumed
        finally:
            self._close(parked)

    def forget(self, job: Job) -> None:
        """The task has ended, or has a call again, so nothing need be kept for it."""
        if (parked := self._parked.get(job.task.npcid)) and parked.job is job:
            self._evict(job.task.npcid)

    def shut(self) -> None:
        """Nobody can come back. Close every session, and take no more."""
        self._grace_s = 0
        for npcid in list(self._parked):
            self._evict(npcid)

    async def aclose(self) -> None:
        self.shut()
        if self._closing:
            await asyncio.wait(self._closing)

    def _evict(self, npcid: str) -> None:
        if parked := self._parked.pop(npcid, None):
            self._close(parked)

    def _close(self, parked: _Parked) -> None:
        parked.expiry.cancel()
        line = parked.session.line
        closing = line.spawn(parked.session.conversation.aclose())
        self._closing.add(closing)
        closing.add_done_callback(self._closing.discard)
        closing.add_done_callback(lambda _: line.release())


def _setup(session: "Session") -> tuple[object, ...]:
    """What a provider session was opened with."""
    brief = session.brief
    return session.engine, session.instructions, brief.turns, brief.voice, brief.language
