"""The characters: who an engine is on a call."""

import secrets
from dataclasses import dataclass, fields

from sqlalchemy import delete, insert, select, update

from talkover.server.store.database import Database, StoreError
from talkover.server.store.news import News
from talkover.server.store.tables import characters

_ORGANISATION = "talkov"
"""An npcid is six characters that name an organisation, then 32 hex digits."""


@dataclass(frozen=True, slots=True)
class Character:
    """A field that is None leaves the choice to the gateway's settings."""

    npcid: str
    name: str | None = None
    instructions: str | None = None
    voice: str | None = None
    engine: str | None = None


COLUMNS = [characters.c[field.name] for field in fields(Character)]


class Characters:
    """Each write is committed before it returns. `traits` are the fields of `Character` after `npcid`."""

    def __init__(self, database: Database, news: News) -> None:
        self._database = database
        self._news = news

    async def create(self, **traits: str | None) -> str:
        """Return the npcid of a new character."""
        return (await self.create_many(1, **traits))[0]

    async def create_many(self, count: int, /, **traits: str | None) -> list[str]:
        npcids = [_ORGANISATION + secrets.token_hex(16) for _ in range(count)]
        async with self._database.transaction() as connection:
            await connection.execute(insert(characters).values(traits), [{"npcid": each} for each in npcids])
        return npcids

    async def for_purpose(self, purpose: str) -> str:
        """Return the npcid of the one character kept for `purpose`, making it if there is none."""
        if npcid := await self._find(purpose):
            return npcid
        try:
            return await self.create(purpose=purpose)
        except StoreError:
            if npcid := await self._find(purpose):  # Another process was first.
                return npcid
            raise

    async def get(self, npcid: str) -> Character | None:
        async with self._database.transaction() as connection:
            row = (await connection.execute(select(*COLUMNS).where(characters.c.npcid == npcid))).first()
        return Character(*row) if row else None

    async def modify(self, npcid: str, /, **traits: str | None) -> bool:
        """Set at least one trait, and say whether the character exists."""
        async with self._database.transaction() as connection:
            change = update(characters).where(characters.c.npcid == npcid).values(traits)
            return (await connection.execute(change)).rowcount > 0

    async def delete(self, npcid: str) -> bool:
        """Remove a character with its history and images, and say whether it existed."""
        async with self._database.transaction() as connection:
            if not (await connection.execute(delete(characters).where(characters.c.npcid == npcid))).rowcount:
                return False
            await self._news.add(connection, "deleted", npcid)
        return True

    async def _find(self, purpose: str) -> str | None:
        async with self._database.transaction() as connection:
            query = select(characters.c.npcid).where(characters.c.purpose == purpose)
            npcid: str | None = await connection.scalar(query)
        return npcid
