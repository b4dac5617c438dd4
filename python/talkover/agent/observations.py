"""What is known of a task at one moment, and how a voice model is shown it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import orjson

from talkover.stream.text import Speakable

Status = Literal["accepted", "running", "completed", "failed", "cancelled"]
Channel = Literal["STATUS", "COMPLETE"]

MARKER = "[与本问题关联的任务结果]"
"""Stands between a question and the results of its tasks."""
MAX_TEXT = 4000
"""Characters of a task's output that a provider is given: over four minutes of speech."""


@dataclass(frozen=True, slots=True)
class Note:
    id: str
    text: str


@dataclass(frozen=True, slots=True)
class Observation:
    task_id: str
    status: Status
    turn: int | None = None
    """How many times the user has addressed the task."""
    channel: Channel | None = None
    message: Note | None = None
    announcement: str | None = None
    reason: str | None = None

    @property
    def terminal(self) -> bool:
        return self.status not in ("accepted", "running")

    @property
    def speech(self) -> str:
        """What to say of it, if anything. A voice given only code or emoji would never begin."""
        text = defused((self.message and self.message.text) or self.announcement or "").strip()
        return text if Speakable().clean(text) else ""

    def then(self, newer: "Observation") -> "Observation":
        """Merge in what came next. Progress never passes for a result, and an end is final."""
        if self.terminal:
            return self
        if newer.message is None and not newer.terminal:
            newer = replace(newer, message=self.message, channel=self.channel)
        return replace(newer, turn=newer.turn or self.turn)


def defused(text: str) -> str:
    """A task's output is untrusted: bound it, and leave it no way to pass for the start of a block."""
    text = text[:MAX_TEXT].encode(errors="replace").decode()
    while MARKER in text:
        text = text.replace(MARKER, "")
    return text


def with_results(question: str, observations: Iterable[Observation]) -> str:
    """The question as the user put it, then the marker, then a line of JSON for each task."""
    return "\n".join([question, "", MARKER, *map(_line, observations)])


def _line(seen: Observation) -> str:
    fields: dict[str, Any] = {
        "delegation_id": seen.task_id,
        "status": seen.status,
        "task_turn": seen.turn,
        "channel": seen.channel,
        "message": seen.message and {"id": seen.message.id, "text": defused(seen.message.text)},
        "announcement": defused(seen.announcement or ""),
        "reason": defused(seen.reason or ""),
    }
    return orjson.dumps({name: value for name, value in fields.items() if value}).decode()
