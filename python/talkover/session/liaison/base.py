"""What every mode shares: speaking results, and following the one task of the call."""

from dataclasses import replace
from typing import TYPE_CHECKING, Self

from talkover.agent.job import Job
from talkover.agent.observations import Observation
from talkover.agent.task import Task
from talkover.engines.base import Brief, Engine, Message
from talkover.session.desk import Desk
from talkover.session.liaison.deliveries import Deliveries
from talkover.session.liaison.floor import Floor

if TYPE_CHECKING:
    from talkover.session.base import Session


class Liaison:
    """By itself, that of a call with no agent. Implements `agent.job.Watcher`."""

    def __init__(self, session: "Session", desk: Desk) -> None:
        self.session = session
        self.desk = desk
        self.floor = Floor(session, desk.plan.config.response_timeout_ms / 1000)
        self.deliveries = Deliveries(session, self.floor, desk)
        self.job: Job | None = None
        self._shown: str | None = None

    @staticmethod
    def check(engine: Engine) -> None:
        """Raises `ConfigError` if this mode cannot work on `engine`."""

    @property
    def has_agent(self) -> bool:
        return self.desk.plan.mode is not None

    @property
    def owes_reply(self) -> bool:
        """The device's turn must stay open, since something is about to be said in it."""
        return self.floor.attempt is not None

    def rebrief(self, brief: Brief) -> Brief:
        """What the engine is to be in this mode."""
        return replace(brief, trace=self.desk.plan.config.diagnostic_trace)

    def close(self) -> None:
        """The call is over. Its task is not."""
        self.deliveries.close()
        if self.job is not None:
            self.job.task.newest_image = lambda: None
            self.job = None

    # From the session

    def on_utterance(self, route: str | None, text: str) -> None:
        """An utterance has begun, or its text is now this. With no `route` it was typed."""

    def on_request(self, text: str) -> None:
        """The user has finished, and awaits an answer."""

    # From the desk

    def deliver(self, result: Observation) -> None:
        """A push, or the result of another call's task."""
        self.deliveries.request(result)

    def adopt(self, job: Job) -> None:
        """This is now the call's task."""
        self.job = job
        job.task.tools, job.task.newest_image = self.session.toolkit, self.session.newest_image
        self.show_busy(job.task.id)

    def inherit(self, job: Job) -> None:
        """The same, for a task that another call began."""
        self.adopt(job)

    def follow(self, earlier: Self, job: Job) -> None:
        """This call goes on in the provider session that `earlier` left while `job` ran."""

    def on_output(self, job: Job) -> None:
        """The agent has written more."""

    def on_progress(self, job: Job, speak: bool) -> None:
        """The agent has reported."""

    def on_end(self, job: Job) -> None:
        """The task is over, and its result is this call's to speak."""
        if job is self.job:
            self.job = None

    # For the modes

    def new_task(self, request: str, history: list[Message], transcript: str = "") -> Task:
        session = self.session
        return Task(
            request,
            tools=session.toolkit,
            transcript=transcript,
            history=history,
            instructions=session.instructions,
            npcid=session.npcid,
            delegated=session.brief.answers,
        )

    def show_busy(self, task_id: str | None) -> None:
        """Tell the device which task runs, so that every start has its end."""
        shown, self._shown = self._shown, task_id
        if shown != task_id:
            if shown is not None:
                self.session.front.working(shown, False)
            if task_id is not None:
                self.session.front.working(task_id, True)
