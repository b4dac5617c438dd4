"""Uploaded pictures, kept for a short while."""

import asyncio
import logging
import secrets
import time
from dataclasses import dataclass

from sqlalchemy import ColumnElement, delete, func, insert, literal, select

from talkover.server.store.database import Database, StoreError
from talkover.server.store.news import News
from talkover.server.store.tables import characters, images, now_us

logger = logging.getLogger(__name__)

MAX_IMAGES = 8
"""For each character. A model is shown only the newest; the rest keep recent links alive."""

LIFETIME_S = 600.0
"""Long enough to fetch a picture, short enough that a camera leaves no archive."""

PURGE_INTERVAL_S = 60.0
"""How long an expired picture, already unreadable, may stay in the database."""


@dataclass(frozen=True, slots=True)
class Image:
    jpeg: bytes
    age_s: float
    """Since its upload, as of the moment it was read."""


class Images:
    """The latest pictures of every character."""

    def __init__(self, database: Database, news: News) -> None:
        self._database = database
        self._news = news
        self._purger: asyncio.Task[None] | None = None
        self._purge_until = 0.0

    async def start(self) -> None:
        """Take over the purging of what an earlier process left."""
        async with self._database.transaction() as connection:
            oldest_us = await connection.scalar(select(func.min(images.c.at_us)))
        if oldest_us is not None:
            if oldest_us < now_us(-LIFETIME_S):
                await self._purge()
            self._purge_later()

    async def add(self, npcid: str, jpeg: bytes) -> str | None:
        """Commit a picture and return its name, or None if there is no such character."""
        name = secrets.token_hex(16)
        owner = select(characters.c.id).where(characters.c.npcid == npcid)
        row = owner.add_columns(literal(name), literal(now_us()), literal(jpeg))
        owned = images.c.character_id == owner.scalar_subquery()
        kept = select(images.c.id).where(owned).order_by(images.c.id.desc()).limit(MAX_IMAGES).correlate(None)
        async with self._database.transaction() as connection:
            added = insert(images).from_select(["character_id", "name", "at_us", "jpeg"], row)
            if await connection.scalar(added.returning(images.c.id)) is None:
                return None
            await connection.execute(delete(images).where(owned, images.c.id.not_in(kept)))
            await self._news.add(connection, "image", npcid)
        self._purge_later()
        return name

    async def get(self, npcid: str, name: str) -> Image | None:
        return await self._last(characters.c.npcid == npcid, images.c.name == name)

    async def newest(self, npcid: str) -> Image | None:
        return await self._last(characters.c.npcid == npcid)

    async def aclose(self) -> None:
        if self._purger is not None:
            self._purger.cancel()
            await asyncio.wait([self._purger])

    async def _last(self, *conditions: ColumnElement[bool]) -> Image | None:
        query = select(images.c.jpeg, images.c.at_us).join(characters)
        query = query.where(*conditions, images.c.at_us >= now_us(-LIFETIME_S))
        async with self._database.transaction() as connection:
            row = (await connection.execute(query.order_by(images.c.id.desc()).limit(1))).first()
        return Image(row.jpeg, time.time() - row.at_us / 1e6) if row else None

    def _purge_later(self) -> None:
        self._purge_until = time.time() + LIFETIME_S
        if self._purger is None:
            self._purger = asyncio.create_task(self._purge_until_empty())

    async def _purge_until_empty(self) -> None:
        purged_at = 0.0
        while purged_at <= self._purge_until:
            await asyncio.sleep(PURGE_INTERVAL_S)
            started = time.time()
            try:
                await self._purge()
                purged_at = started
            except StoreError as error:
                logger.warning("expired images are not purged yet: %s", error)
        self._purger = None

    async def _purge(self) -> None:
        async with self._database.transaction() as connection:
            await connection.execute(delete(images).where(images.c.at_us < now_us(-LIFETIME_S)))
