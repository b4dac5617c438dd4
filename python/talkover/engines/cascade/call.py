"""What the turns and replies of one conversation share."""

import asyncio
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from talkover.engines.base import Brief, Listener
from talkover.engines.cascade.stages import Stages


@dataclass(slots=True)
class Call:
    stages: Stages
    brief: Brief
    listener: Listener
    apology: str
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` until it ends or the conversation closes."""
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task
