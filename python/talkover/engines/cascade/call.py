"""What the turns and replies of one conversation share."""

import asyncio
from collections import deque
from collections.abc import Coroutine
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from talkover.engines.base import Brief, Listener, Message
from talkover.engines.cascade.stages import Stages

_Result = TypeVar("_Result")

MAX_DEEDS = 8
"""Tool calls of interrupted replies that the model is reminded of."""
_MAX_DEED = 600
"""Characters of each, so that they do not crowd out the conversation."""


@dataclass(frozen=True, slots=True)
class Deed:
    """A tool call. It runs to its end even if its reply is interrupted."""

    name: str
    arguments: str
    work: asyncio.Task[str]

    def reminder(self) -> Message:
        ended = self.work.done() and not self.work.cancelled()
        outcome = f"returned {self.work.result()[:_MAX_DEED]}" if ended else "is still running"
        call = f"{self.name} with {self.arguments[:_MAX_DEED]}"
        return Message("model", f"(Before an interruption I called {call}. It {outcome})")


@dataclass(slots=True)
class Call:
    stages: Stages
    brief: Brief
    listener: Listener
    apology: str
    tasks: set[asyncio.Task[Any]] = field(default_factory=set)
    deeds: deque[Deed] = field(default_factory=lambda: deque(maxlen=MAX_DEEDS))
    """What was done for replies that never got to say so."""

    def history(self) -> list[Message]:
        """A copy of all that the model should know now."""
        return [*map(replace, self.brief.history), *(deed.reminder() for deed in self.deeds)]

    def spawn(self, work: Coroutine[Any, Any, _Result]) -> asyncio.Task[_Result]:
        """Run `work` until it ends or the conversation closes."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task
