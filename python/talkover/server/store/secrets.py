"""The generated secrets that the nodes on one database agree on."""

from contextlib import suppress
from typing import cast

from sqlalchemy import insert, select, update

from talkover.server.store.database import Database, StoreError
from talkover.server.store.tables import shared_secrets


class Secrets:
    """A secret that the operator sets is never stored. Its row holds null, to say that nodes must set it."""

    def __init__(self, database: Database) -> None:
        self._database = database

    async def agree(self, name: str, proposal: str | None) -> str | None:
        """What the first node proposed."""
        query = select(shared_secrets.c.value).where(shared_secrets.c.name == name)
        async with self._database.transaction() as connection:
            if row := (await connection.execute(query)).first():
                return cast(str | None, row.value)
        with suppress(StoreError):  # Another node was first, or else the query below fails too.
            async with self._database.transaction() as connection:
                await connection.execute(insert(shared_secrets).values(name=name, value=proposal))
        async with self._database.transaction() as connection:
            agreed: str | None = (await connection.execute(query)).scalar_one()
        return agreed

    async def required(self) -> list[str]:
        """Those that every node must set."""
        async with self._database.transaction() as connection:
            query = select(shared_secrets.c.name).where(shared_secrets.c.value.is_(None))
            return list(await connection.scalars(query))

    async def retire(self, name: str) -> bool:
        """Record that the operator sets it, and say whether a generated one was in use until now."""
        if await self.agree(name, None) is None:
            return False
        async with self._database.transaction() as connection:
            await connection.execute(
                update(shared_secrets).where(shared_secrets.c.name == name).values(value=None)
            )
        return True
