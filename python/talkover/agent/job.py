"""A task while it runs: whatever its agent does, it ends exactly once, and takes nothing else with it."""

import asyncio
import logging
import traceback
from collections.abc import Callable
from typing import Protocol

from talkover.agent.observations import Note, Observation, Status
from talkover.agent.running import run_agent
from talkover.agent.task import Agent, Task
from talkover.agent.task_config import TaskConfig
from talkover.errors import InputError, TalkoverError, ToolError

logger = logging.getLogger(__name__)

MAX_OUTPUT = 64 * 1024
"""Characters: over an hour of speech. An agent that writes more is stuck in a loop."""


class Watcher(Protocol):
    """The call that a job reports to."""

    def on_output(self, job: "Job") -> None:
        """There is more in `job.output`."""

    def on_progress(self, job: "Job", speak: bool) -> None:
        """`job.state` has a new `STATUS` message."""


class Job:
    def __init__(self, task: Task, config: TaskConfig, on_end: Callable[["Job"], None]) -> None:
        self.task = task
        self.state = Observation(task.id, "accepted", turn=1)
        self.answer = ""
        """All that the agent has written."""
        self.output = ""
        """The part of that which no watcher has taken out to speak."""
        self.watcher: Watcher | None = None
        self._config = config
        self._on_end = on_end
        self._notes = 0
        self._work: asyncio.Task[None] | None = None
        self._deadline: asyncio.TimerHandle | None = None
        task.on_report = self._on_report

    def start(self, agent: Agent) -> None:
        if not self.state.terminal:
            self._observe(Observation(self.task.id, "running"))
            self._deadline = asyncio.get_running_loop().call_later(self._config.timeout_s, self._time_out)
            self._work = asyncio.create_task(self._run(agent))

    def amend(self, message: str) -> None:
        self._observe(Observation(self.task.id, self.state.status, turn=(self.state.turn or 0) + 1))
        self.task.send(message)

    def cancel(self) -> None:
        """End it now, whether or not the agent complies."""
        self._end("cancelled")

    def cut_short(self) -> None:
        """The gateway is stopping."""
        self._end("failed", "the gateway restarted", self._config.restart_announcement)

    async def _run(self, agent: Agent) -> None:
        try:
            await run_agent(agent, self.task, self._write)
            _check_length(len(self.task.conclusion or ""))
        # Also `sys.exit()`, which would stop the event loop, and a `CancelledError` that is not ours.
        except BaseException as error:
            if not self.state.terminal:
                self._fail(error)
        else:
            self._end("completed")

    def _fail(self, error: BaseException) -> None:
        # A stranger's message may quote the conversation, and so may one that is written for a model.
        ours = isinstance(error, TalkoverError) and not isinstance(error, ToolError)
        safe = ours or self._config.diagnostic_trace
        what = type(error).__name__
        where = "".join(traceback.format_tb(error.__traceback__)).rstrip()
        logger.warning("task %s: the agent raised %s\n%s", self.task.id, repr(error) if safe else what, where)
        self._end("failed", f"the agent raised {what}")

    def _time_out(self) -> None:
        reason = f"the agent did not finish within {self._config.timeout_s:g} s"
        logger.warning("task %s: %s", self.task.id, reason)
        self._end("failed", reason)

    def _write(self, text: str) -> None:
        _check_length(len(self.answer) + len(text))
        if text and not self.state.terminal:
            self.answer += text
            self.output += text
            if self.watcher:
                self.watcher.on_output(self)

    def _on_report(self, text: str, speak: bool) -> None:
        if text.strip() and self.state.status == "running":
            self._observe(Observation(self.task.id, "running", channel="STATUS", message=self._note(text)))
            if self.watcher:
                self.watcher.on_progress(self, speak)

    def _end(self, status: Status, reason: str | None = None, announcement: str | None = None) -> None:
        if self.state.terminal:
            return
        if status == "completed" and (result := (self.task.conclusion or self.output).strip()):
            self._observe(Observation(self.task.id, status, channel="COMPLETE", message=self._note(result)))
        else:
            # An answer that was spoken as it came needs no word that it is over.
            spoken = status == "completed" and not self.task.delegated
            announcement = None if spoken else announcement or self._config.announcement(status)
            self._observe(Observation(self.task.id, status, announcement=announcement, reason=reason))
        if self._deadline:
            self._deadline.cancel()
        if status != "completed":
            self.task.abandon()
            if self._work and self._work is not asyncio.current_task():
                self._work.cancel()
        self._on_end(self)

    def _note(self, text: str) -> Note:
        self._notes += 1
        return Note(f"m{self._notes}", text)

    def _observe(self, observation: Observation) -> None:
        self.state = self.state.then(observation)
        if self._config.diagnostic_trace:
            logger.info("task %s on %r: %s", self.task.id, self.task.input, self.state)


def _check_length(characters: int) -> None:
    if characters > MAX_OUTPUT:
        raise InputError(f"an agent's answer may have at most {MAX_OUTPUT} characters")
