"""What a session needs of the gateway for work that outlives it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from talkover.agent.task_config import InteractionMode, ResultDelivery, TaskConfig

if TYPE_CHECKING:
    from talkover.agent.job import Job
    from talkover.agent.task import Task
    from talkover.session.base import Session
    from talkover.session.parking import Parking


@dataclass(frozen=True, slots=True)
class Plan:
    """How calls and the agent are joined."""

    config: TaskConfig
    mode: InteractionMode | None = None
    """None without an agent."""
    delivery: ResultDelivery = "speech_text"
    trigger: bytes = b""
    """16 kHz PCM16, for a frontend agent."""


class Desk(Protocol):
    """Runs the tasks, and keeps their results until they are heard."""

    @property
    def plan(self) -> Plan: ...
    @property
    def parking(self) -> "Parking": ...

    def join(self, session: "Session") -> None:
        """Its liaison is from now on given the results that are due to its character."""

    def leave(self, session: "Session") -> None:
        """Its task goes on, and results that it was given and has not spoken are due again."""

    def unattended(self, npcid: str) -> "Job | None":
        """The character's newest task that runs here and has no call."""

    async def register(self, task: "Task") -> None:
        """Commit a task that is about to start, and give it its history. Raises `TalkoverError`."""

    def start(self, task: "Task", session: "Session") -> None:
        """Run a task. The session's liaison is told to `adopt` it."""

    def heard(self, task_id: str) -> None:
        """A result has been spoken, and never will be again."""

    def keep(self, npcid: str, text: str) -> None:
        """Have `text` spoken on the character's next call."""
