"""What was said, written behind the calls in one batch for all of them."""

import asyncio
import logging
from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

from sqlalchemy import bindparam, insert, select

from talkover.engines.base import Message
from talkover.server.store.database import Database, StoreError
from talkover.server.store.tables import characters, messages, now_us, storable
from talkover.stream.chunk import Role

logger = logging.getLogger(__name__)

FLUSH_DELAY_S = 0.6
"""The longest that a message waits for its write to begin. A killed process may lose a second, and the
rest of that is for a slow commit."""

MAX_WAITING_SIZE = 32 << 20
"""Characters held while the database is away: about seven minutes of a thousand calls."""

_ROW_SIZE = 200
"""What a waiting message takes in memory beyond its text, in bytes."""

_MAX_BATCH = 2000
"""Messages in a transaction. Preparing them holds the event loop for a few milliseconds."""


class Pending(NamedTuple):
    """A message on its way to the database. No two from one process share `at_us`."""

    at_us: int
    role: Role
    text: str
    interrupted: bool
    npcid: str


class Entry(NamedTuple):
    """A stored message. A later one has a greater `id`."""

    id: int
    at_us: int
    role: Role
    text: str
    interrupted: bool


_CONTENT = [messages.c[name] for name in Pending._fields[:-1]]

# Selecting from the character inserts nothing once it has been deleted. Its parameters are a `Pending`.
_INSERT = insert(messages).from_select(
    [messages.c.character_id, *_CONTENT],
    select(characters.c.id, *(bindparam(column.name, type_=column.type) for column in _CONTENT)).where(
        characters.c.npcid == bindparam("npcid")
    ),
)


class History:
    """The messages of every character."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._insert = database.compile(_INSERT)
        self._waiting: list[Pending] = []
        self._waiting_size = 0
        self._last_us = 0
        self._writing = asyncio.Lock()
        self._closing = asyncio.Event()
        self._writer: asyncio.Task[None] | None = None
        self.dropped = 0
        """Messages refused because `MAX_WAITING_SIZE` was reached."""

    def append(self, npcid: str, message: Message) -> None:
        """Queue the message as it is now. Call this on the event loop; it never waits or raises."""
        size = self._waiting_size + _ROW_SIZE + len(message.text)
        if size > MAX_WAITING_SIZE:
            self.dropped += 1
            return
        self._waiting_size = size
        self._last_us = max(self._last_us + 1, now_us())
        text = storable(message.text)
        self._waiting.append(Pending(self._last_us, message.role, text, message.interrupted, npcid))
        if self._writer is None:
            self._writer = asyncio.create_task(self._write_behind())

    def waiting(self, npcids: Container[str]) -> list[Pending]:
        """The messages of these characters that are not known to be committed."""
        return [row for row in self._waiting if row.npcid in npcids]

    async def flush(self) -> None:
        """Commit what was appended, or raise `StoreError` and keep it. The write outlives a cancel."""
        await asyncio.shield(self._write())

    async def page(self, npcid: str, limit: int, before: int | None = None) -> list[Entry]:
        """The last `limit` messages with an id under `before`, oldest first."""
        if self.waiting({npcid}):
            await self.flush()
        query = select(messages.c.id, *_CONTENT).join(characters).where(characters.c.npcid == npcid)
        if before is not None:
            query = query.where(messages.c.id < before)
        async with self._database.transaction() as connection:
            rows = (await connection.execute(query.order_by(messages.c.id.desc()).limit(limit))).all()
        return [Entry(*row) for row in reversed(rows)]

    async def aclose(self) -> None:
        self._closing.set()
        if self._writer is not None:
            await self._writer

    async def _write_behind(self) -> None:
        now = asyncio.get_running_loop().time
        due = now() + FLUSH_DELAY_S
        try:
            while self._waiting:
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(due):
                        await self._closing.wait()
                due = now() + FLUSH_DELAY_S
                last_try = self._closing.is_set()
                try:
                    await self._write()
                except StoreError as error:
                    count = len(self._waiting)
                    if last_try:
                        logger.error("%d history messages are lost: %s", count + self.dropped, error)
                        return
                    logger.warning("%d history messages wait, %d dropped: %s", count, self.dropped, error)
        finally:
            self._writer = None

    async def _write(self) -> None:
        until_us = self._last_us
        async with self._writing:
            while self._waiting and self._waiting[0].at_us <= until_us:
                batch = self._waiting[:_MAX_BATCH]
                async with self._database.transaction() as connection:
                    await connection.exec_driver_sql(self._insert, batch)
                del self._waiting[: len(batch)]
                self._waiting_size -= sum(_ROW_SIZE + len(row.text) for row in batch)
