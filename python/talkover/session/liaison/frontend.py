"""Frontend agent: the voice model chats, and hands work to the agent."""

import asyncio
import logging
from collections import deque
from dataclasses import replace
from typing import TYPE_CHECKING, Self

from talkover.agent.job import Job
from talkover.engines.base import Brief, Engine
from talkover.errors import ConfigError, TalkoverError
from talkover.session.desk import Desk
from talkover.session.liaison import instructions
from talkover.session.liaison.base import Liaison
from talkover.session.liaison.commands import Commands, Rejected
from talkover.session.liaison.deliveries import Question

if TYPE_CHECKING:
    from talkover.session.base import Session

logger = logging.getLogger(__name__)

ROUNDS = 20
"""Of a conversation, that a provider keeps."""
FINISHED = 256
"""Tasks whose ids are still recognised."""


class FrontendAgent(Liaison):
    """Implements `commands.Backend`."""

    def __init__(self, session: "Session", desk: Desk) -> None:
        super().__init__(session, desk)
        self._questions: deque[tuple[int, Question]] = deque()
        """The latest, each with the number of its round."""
        self._utterances = 0
        self._origin: Question | None = None
        self._followed: str | None = None
        """Another call's task, whose question this provider session has."""
        self._finished: deque[str] = deque(maxlen=FINISHED)
        self._delegating = asyncio.Lock()

    @staticmethod
    def check(engine: Engine) -> None:
        if not engine.calls_tools:
            raise ConfigError(
                "frontend-agent needs a model that calls tools, and this engine has none: "
                "give it one (on local, with --engine-url), or use speech-shell"
            )

    def rebrief(self, brief: Brief) -> Brief:
        text = self._instructions(self.desk.unattended(self.session.npcid))
        return replace(super().rebrief(brief), tools=Commands(self), instructions=text)

    def on_utterance(self, route: str | None, text: str) -> None:
        if route is not None and self._questions and self._questions[-1][1].id == route:
            if text:
                self._questions[-1][1].text = text
            else:  # Nothing was understood, so the provider keeps no such item.
                self._questions.pop()[1].id = None
            return
        self._utterances += 1
        now = self._utterances + self.deliveries.prompts
        self._questions.append((now, Question(route, text)))
        while self._questions[0][0] <= now - ROUNDS:
            self._questions.popleft()[1].id = None

    def adopt(self, job: Job) -> None:
        super().adopt(job)
        self.session.brief.instructions = self._instructions(job)

    def inherit(self, job: Job) -> None:
        if job.task.id != self._followed:
            self._origin = None
        super().inherit(job)

    def follow(self, earlier: Self, job: Job) -> None:
        self._questions, self._finished = earlier._questions + self._questions, earlier._finished
        self._utterances += earlier._utterances + earlier.deliveries.prompts
        self._origin, self._followed = earlier._origin, job.task.id

    def on_progress(self, job: Job, speak: bool) -> None:
        if speak and job.state.speech:
            self.deliveries.request(job.state, self._origin)

    def on_end(self, job: Job) -> None:
        self._finished.append(job.task.id)
        self.deliveries.request(job.state, self._origin)
        if job is self.job:
            self.show_busy(None)
            self.session.brief.instructions = self._instructions(None)
        super().on_end(job)

    async def realtime_delegation(self, input: str, transcript_delta: str = "") -> str:
        self._refuse_if_unasked()
        question = self._question(self.session.conversation.question)
        async with self._delegating:
            if self.job is not None and self.job.state.terminal:
                await self.floor.until(lambda: self.job is None or not self.job.state.terminal)
            self._refuse_if_busy()
            task = self.new_task(input, [], transcript_delta)
            try:
                await self.desk.register(task)
            except TalkoverError as error:
                logger.warning("cannot start a task: %s", error, extra=self.session.line.context)
                raise Rejected("backend_unavailable", "the task could not be started") from None
            self._origin = question
            self.desk.start(task, self.session)
        return task.id

    async def send_task_message(self, delegation_id: str, message: str) -> str:
        self._running(delegation_id).amend(message)
        return delegation_id

    async def cancel_task(self, delegation_id: str) -> str:
        self._running(delegation_id).cancel()
        return delegation_id

    def _instructions(self, running: Job | None) -> str:
        persona = self.session.instructions or self.session.engine.instructions
        return instructions.frontend(persona, running.task if running else None)

    def _question(self, route: str | None) -> Question:
        if not self._questions:
            raise Rejected("backend_unavailable", "the user has asked nothing yet")
        named = (question for _, question in self._questions if route and question.id == route)
        return next(named, self._questions[-1][1])

    def _running(self, task_id: str) -> Job:
        self._refuse_if_unasked()
        ours = self.job is not None and self.job.task.id == task_id
        if self.job is not None and ours and not self.job.state.terminal:
            return self.job
        if ours or task_id in self._finished:
            raise Rejected("task_not_active", "that task is over")
        raise Rejected("task_not_found", "no task has that delegation_id")

    def _refuse_if_busy(self) -> None:
        if self.job is not None:
            raise Rejected("task_active", f"task {self.job.task.id} is running; amend it or cancel it")

    def _refuse_if_unasked(self) -> None:
        if self.deliveries.prompted_last:
            raise Rejected("invalid_command", "only the user can ask for that; report the result instead")
