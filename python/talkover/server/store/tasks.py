"""Tasks and pushes, until they have been spoken. `due_us` holds the whole life of one:

| `due_us` | Meaning |
|---|---|
| in the future | a gateway runs it or is about to speak it, and keeps renewing this lease |
| in the past | any gateway may claim it; if it still counts as running, its own gateway has died |
| null | it was spoken, and stays only as history for the agent |
"""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from sqlalchemy import ColumnElement, Insert, bindparam, delete, func, insert, literal, select, union, update

from talkover.agent.observations import Status
from talkover.engines.base import Message
from talkover.server.store.database import Database
from talkover.server.store.tables import characters, now_us, tasks

LEASE_S = 5.0
"""Outlasts a stalled event loop or a slow commit, and is over by the time a killed gateway has its callers
back."""
LOOK_BACK_S = 30.0
"""How long a row that fell due is news. Covers slow commits, and clocks that differ between nodes."""
HISTORY = 20
"""Spoken tasks that are kept for each character."""

Fate = Literal["held", "due", "spoken"]

_owners = select(characters.c.npcid).join(tasks).where(tasks.c.due_us <= bindparam("now"))
# Each half reads one range of an index, so the results that wait for absent devices cost nothing.
_NEWS = _owners.where(tasks.c.due_us > bindparam("since")).distinct()
_NEWS_OR_OLDER = union(_NEWS, _owners.where(characters.c.npcid.in_(bindparam("npcids", expanding=True))))


@dataclass(slots=True)
class Errand:
    npcid: str
    text: str = ""
    """What there is to say."""
    status: Status = "completed"
    request: str | None = None
    """Set if it is to stay as history."""
    task_id: str = field(default_factory=lambda: secrets.token_hex(6))


class Tasks:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def push(self, npcid: str, text: str, limit: int) -> bool:
        """Commit it as due, unless the character is gone or has `limit` things waiting."""
        waiting = select(func.count()).where(_of(npcid), tasks.c.due_us.is_not(None)).scalar_subquery()
        async with self._database.transaction() as connection:
            added = await connection.execute(_insert(Errand(npcid, text), now_us(), waiting < limit))
        return added.rowcount > 0

    async def save(self, changes: Sequence[tuple[Errand, Fate]], renew: Collection[str] = ()) -> None:
        """Write each errand as it is now, and extend the leases of the tasks in `renew`."""
        async with self._database.transaction() as connection:
            if renew:
                ours = update(tasks).where(tasks.c.task_id.in_(renew), tasks.c.due_us.is_not(None))
                await connection.execute(ours.values(due_us=now_us(LEASE_S)))
            for errand, fate in changes:
                same = tasks.c.task_id == errand.task_id
                if fate == "spoken" and errand.request is None:
                    await connection.execute(delete(tasks).where(same))
                    continue
                due_us = {"held": now_us(LEASE_S), "due": now_us(), "spoken": None}[fate]
                change = update(tasks).where(same).values(_values(errand, due_us))
                if not (await connection.execute(change)).rowcount:
                    await connection.execute(_insert(errand, due_us))

    async def history(self, npcid: str) -> list[Message]:
        """The character's latest requests that have ended, each with its answer. Older ones are deleted."""
        ended = _of(npcid), tasks.c.request.is_not(None), tasks.c.status != "running"
        latest = select(tasks.c.id, tasks.c.request, tasks.c.text).where(*ended).order_by(tasks.c.id.desc())
        async with self._database.transaction() as connection:
            rows = (await connection.execute(latest.limit(HISTORY))).all()[::-1]
            if len(rows) == HISTORY:
                old = delete(tasks).where(_of(npcid), tasks.c.id < rows[0].id, tasks.c.due_us.is_(None))
                await connection.execute(old)
        return [m for _, request, text in rows for m in (Message("user", request), Message("model", text))]

    async def owed(self, newcomers: Collection[str]) -> set[str]:
        """The characters for whom something fell due lately, and those of `newcomers` with anything due."""
        values = {"now": now_us(), "since": now_us(-LOOK_BACK_S), "npcids": list(newcomers)}
        async with self._database.transaction() as connection:
            return set(await connection.scalars(_NEWS_OR_OLDER if newcomers else _NEWS, values))

    async def claim(self, npcids: Collection[str]) -> list[Errand]:
        """Take a lease on all that is due to them, oldest first. No two claims get the same one."""
        names = select(characters.c.id, characters.c.npcid).where(characters.c.npcid.in_(npcids))
        columns = [tasks.c[name] for name in ("id", "character_id", "text", "status", "request", "task_id")]
        async with self._database.transaction() as connection:
            owners = {row.id: row.npcid for row in await connection.execute(names)}
            due = update(tasks).where(tasks.c.character_id.in_(owners), tasks.c.due_us <= now_us())
            rows = await connection.execute(due.values(due_us=now_us(LEASE_S)).returning(*columns))
            return [Errand(owners[owner], *rest) for _, owner, *rest in sorted(map(tuple, rows))]


def _of(npcid: str) -> ColumnElement[bool]:
    return (
        tasks.c.character_id == select(characters.c.id).where(characters.c.npcid == npcid).scalar_subquery()
    )


def _values(errand: Errand, due_us: int | None) -> dict[str, Any]:
    return {name: getattr(errand, name) for name in ("task_id", "request", "status", "text")} | {
        "due_us": due_us,
        "spoken_us": now_us() if due_us is None else None,
    }


def _insert(errand: Errand, due_us: int | None, *conditions: ColumnElement[bool]) -> Insert:
    """Inserts nothing once the character has been deleted."""
    values = _values(errand, due_us)
    row = select(characters.c.id, *(literal(value, tasks.c[name].type) for name, value in values.items()))
    return insert(tasks).from_select(
        ["character_id", *values], row.where(characters.c.npcid == errand.npcid, *conditions)
    )
