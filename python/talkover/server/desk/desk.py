"""Runs the agent's tasks, and gets each result to one call of its character."""

import asyncio
import logging
from contextlib import suppress
from itertools import islice

from talkover.agent.job import Job
from talkover.agent.observations import Note, Observation
from talkover.agent.task import Agent, Task
from talkover.server.desk.ledger import Ledger
from talkover.server.store import StoreError
from talkover.server.store.tasks import Errand, Tasks
from talkover.session import Session
from talkover.session.desk import Plan
from talkover.session.parking import Parking

logger = logging.getLogger(__name__)

BEAT_S = 0.5
"""Between looks at the store, each one query for the whole gateway. With no call and no task it rests."""
_COMMIT_S = 2.0
"""How long a result waits for its commit, before it is spoken all the same."""
_MAX_NEWCOMERS = 2000
"""Characters in one query, well within what a database takes as parameters."""


class TaskDesk:
    """Implements `session.desk.Desk`."""

    def __init__(self, plan: Plan, agent: Agent | None, tasks: Tasks) -> None:
        self.plan = plan
        self.parking = Parking(plan.config.reconnect_grace_ms / 1000)
        self._agent = agent
        self._tasks = tasks
        self._ledger = Ledger(tasks)
        self._sessions: dict[str, list[Session]] = {}
        self._newcomers: set[str] = set()
        self._jobs: dict[str, dict[Job, Session | None]] = {}
        """For each character its tasks, oldest first, and the call that attends to each."""
        self._given: dict[str, Session] = {}
        """Results that a call has yet to speak."""
        self._settling: set[asyncio.Task[None]] = set()
        self._beating: asyncio.Task[None] | None = None
        self._nudged = asyncio.Event()
        self._closing = False

    @property
    def is_busy(self) -> bool:
        """Some task is running."""
        return bool(self._jobs)

    def join(self, session: Session) -> None:
        self._sessions.setdefault(session.npcid, []).append(session)
        self._newcomers.add(session.npcid)
        self._hand_over(session)
        self._keep_beating()

    def leave(self, session: Session) -> None:
        sessions = self._sessions.get(session.npcid, [])
        if session not in sessions:
            return
        sessions.remove(session)
        jobs = self._jobs.get(session.npcid, {})
        for job in [job for job, attendant in jobs.items() if attendant is session]:
            jobs[job] = job.watcher = None
        if session.liaison is not None:
            for task_id in [task_id for task_id, holder in self._given.items() if holder is session]:
                del self._given[task_id]
                self._ledger.let_go(task_id, "due")
                self._nudged.set()
        if sessions:
            self._hand_over(sessions[-1])
        else:
            del self._sessions[session.npcid]

    def unattended(self, npcid: str) -> Job | None:
        jobs = reversed(self._jobs.get(npcid, {}).items())
        return next((job for job, session in jobs if session is None and not job.state.terminal), None)

    async def register(self, task: Task) -> None:
        errand = self._enter(task)
        try:
            await self._ledger.flush()
            task.history = await self._tasks.history(task.npcid)
        except BaseException:
            errand.request = None
            self._ledger.let_go(task.id, "spoken")
            raise

    def start(self, task: Task, session: Session | None) -> None:
        assert self._agent is not None
        if task.id not in self._ledger.held:
            self._enter(task)
        if session not in self._sessions.get(task.npcid, ()):
            session = None  # It hung up while the task was being stored.
        job = Job(task, self.plan.config, self._on_end)
        self._jobs.setdefault(task.npcid, {})[job] = session
        if session is not None:
            job.watcher = liaison = session.liaise()
            liaison.adopt(job)
        job.start(self._agent)

    def heard(self, task_id: str) -> None:
        self._given.pop(task_id, None)
        self._ledger.let_go(task_id, "spoken")

    def keep(self, npcid: str, text: str) -> None:
        self._ledger.add(errand := Errand(npcid, text))
        self._ledger.let_go(errand.task_id, "due")
        self._nudge()

    def on_push(self, npcid: str) -> None:
        """Something is due to this character. A call here need not wait for the next beat."""
        if npcid in self._sessions:
            self._nudge()

    def on_deleted(self, npcid: str) -> None:
        for job in list(self._jobs.get(npcid, ())):
            job.cancel()

    async def aclose(self) -> None:
        """Stop the tasks, and store them as failed. The calls must have ended."""
        self._closing = True
        for job in [job for jobs in self._jobs.values() for job in jobs]:
            job.cut_short()
        self._nudged.set()
        await asyncio.gather(*self._settling, *filter(None, [self._beating]))
        try:
            await self._ledger.flush()
        except StoreError as error:
            logger.error("the latest task results are lost: %s", error)

    def _enter(self, task: Task) -> Errand:
        errand = Errand(task.npcid, "", "running", task.input if task.delegated else None, task.id)
        self._ledger.add(errand)
        self._keep_beating()
        return errand

    def _hand_over(self, session: Session) -> None:
        if (job := self.unattended(session.npcid)) and (liaison := session.liaise()).job is None:
            self._jobs[session.npcid][job], job.watcher = session, liaison
            self.parking.forget(job)
            liaison.inherit(job)

    def _on_end(self, job: Job) -> None:
        self.parking.forget(job)
        state, errand = job.state, self._ledger.held[job.task.id]
        errand.status = state.status
        errand.text = state.message.text if state.message else state.announcement or ""
        self._ledger.hold(errand)
        if job.task.delegated:
            settling = asyncio.create_task(self._commit_and_settle(job))
            self._settling.add(settling)
            settling.add_done_callback(self._settling.discard)
        else:
            self._settle(job)

    async def _commit_and_settle(self, job: Job) -> None:
        with suppress(Exception):  # The beat reports it, and tries again.
            await asyncio.wait_for(self._ledger.flush(), _COMMIT_S)
        self._settle(job)

    def _settle(self, job: Job) -> None:
        task, jobs = job.task, self._jobs[job.task.npcid]
        session = jobs.pop(job)
        if not jobs:
            del self._jobs[task.npcid]
        if session is not None:
            self._given[task.id] = session
            session.liaise().on_end(job)
        else:
            self._ledger.let_go(task.id, "due" if task.delegated or job.state.speech else "spoken")
            self._nudge()
        # What the user added, and the agent never looked at, is the next request.
        wanted = job.state.status == "completed" or (job.state.status == "failed" and not task.delegated)
        if wanted and not self._closing and (unread := task.messages()):
            self.start(task.sequel("\n".join(unread), job.answer or job.state.speech), session)

    def _nudge(self) -> None:
        self._nudged.set()
        self._keep_beating()

    def _keep_beating(self) -> None:
        if self._beating is None and not self._closing:
            self._beating = asyncio.create_task(self._beat())

    async def _beat(self) -> None:
        failing = False
        while (self._sessions or self._ledger) and not self._closing:
            self._nudged.clear()
            try:
                await self._ledger.flush()
                await self._collect()
                failing = False
            except Exception as error:  # Whatever it is, the beat must go on.
                if not failing:
                    logger.warning("task results and pushes wait: %s", error)
                failing = True
            with suppress(TimeoutError):
                async with asyncio.timeout(BEAT_S):
                    await self._nudged.wait()
        self._newcomers.clear()
        self._beating = None

    async def _collect(self) -> None:
        """Claim what is due to the characters who are on a call here."""
        if not self._sessions:
            return
        newcomers = list(islice(self._newcomers, _MAX_NEWCOMERS))
        self._newcomers.difference_update(newcomers)
        try:
            owed = await self._tasks.owed(newcomers) & self._sessions.keys()
            claimed = await self._tasks.claim(owed) if owed else []
        except Exception:
            self._newcomers.update(newcomers)
            raise
        for errand in claimed:
            if not self._ledger.knows(errand.task_id):
                self._give(errand)

    def _give(self, errand: Errand) -> None:
        if errand.status == "running":
            errand.status, errand.text = "failed", self.plan.config.restart_announcement
        self._ledger.hold(errand)
        if sessions := self._sessions.get(errand.npcid):
            self._given[errand.task_id] = sessions[-1]
            result = Observation(errand.task_id, errand.status, message=Note("m1", errand.text))
            sessions[-1].liaise().deliver(result)
        else:
            self._ledger.let_go(errand.task_id, "due")
