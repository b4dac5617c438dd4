"""Changes that live calls on other nodes must hear of."""

import secrets
import time
from typing import Literal, NamedTuple

from sqlalchemy import bindparam, delete, insert, select
from sqlalchemy.ext.asyncio import AsyncConnection

from talkover.server.store.database import Database
from talkover.server.store.tables import news, now_us

Kind = Literal["image", "deleted", "revoked"]

KEEP_S = 3600
"""A node that is cut off from the database for longer misses some news."""
_PURGE_INTERVAL_S = 60
"""So that few transactions contend for the old rows."""

_SINCE = select(news.c.at_us, news.c.kind, news.c.subject).where(
    news.c.at_us > bindparam("since"), news.c.node != bindparam("node")
)


class Item(NamedTuple):
    at_us: int
    kind: Kind
    subject: str
    """The character's npcid, or the id of a device that was revoked."""


class News:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._node = secrets.token_hex(6)
        self._purged_at = 0.0

    async def add(self, connection: AsyncConnection, kind: Kind, subject: str) -> None:
        """Call this last in the transaction that makes the change."""
        if (now := time.time()) > self._purged_at + _PURGE_INTERVAL_S:
            self._purged_at = now
            await connection.execute(delete(news).where(news.c.at_us < now_us(-KEEP_S)))
        row = {"at_us": now_us(), "node": self._node, "kind": kind, "subject": subject}
        await connection.execute(insert(news), row)

    async def since(self, unix_time: float) -> set[Item]:
        """What other processes have added."""
        async with self._database.transaction() as connection:
            rows = await connection.execute(_SINCE, {"since": int(unix_time * 1e6), "node": self._node})
        return {Item(*row) for row in rows}
