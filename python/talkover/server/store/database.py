"""Connecting and migrating: the one place that tells SQLite from PostgreSQL."""

import asyncio
import fcntl
import os
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any, Self, cast

from sqlalchemy import URL, ClauseElement, Connection, QueuePool, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, DisconnectionError, SQLAlchemyError
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine
from sqlalchemy.pool import ConnectionPoolEntry

from talkover.errors import ConfigError, TalkoverError
from talkover.server.config import Settings
from talkover.server.store.tables import REVISION

_DRIVERS = {
    "sqlite": "sqlite+aiosqlite",
    "postgresql": "postgresql+asyncpg",
    "postgres": "postgresql+asyncpg",
}

_MIGRATION_LOCK = int.from_bytes(b"talkover")
"""Names the PostgreSQL advisory lock that a migrating node holds."""
SILENCE_S = 15.0
"""For a transaction on PostgreSQL. After a failover the old connections may neither answer nor close, and
all history and every new call would wait behind one until the kernel gave up on it."""


class StoreError(TalkoverError):
    """The database is locked, full or out of reach."""


class Database:
    """A pool of connections to a database whose schema is current."""

    def __init__(self, url: URL) -> None:
        try:
            # The connection used last has the warm cache.
            self._engine = create_async_engine(url, hide_parameters=True, pool_use_lifo=True)
        except ImportError:
            raise ConfigError("database_url names PostgreSQL: install talkover[postgres]") from None
        self._file = Path(url.database or "") if url.get_backend_name() == "sqlite" else None
        self._silences = 0
        if self._file:
            event.listen(self._engine.sync_engine, "connect", _configure_sqlite)
        else:
            event.listen(self._engine.sync_engine, "checkout", self._replace_if_stale)

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        database = cls(database_url(settings))
        async with database._opening():
            await database._migrate()
        return database

    @classmethod
    async def revision_at(cls, url: URL) -> str | None:
        """The schema's revision, or None if there is no schema. Changes nothing. Raises `ConfigError`."""
        async with aclosing(cls(url)) as database, database._opening():
            if database._file and not database._file.exists():
                return None
            async with database.transaction() as connection:
                return await connection.run_sync(_revision)

    @asynccontextmanager
    async def transaction(self, patient: bool = False) -> AsyncIterator[AsyncConnection]:
        """Commit on the way out, or raise `StoreError`. Unless `patient`, it is held to `SILENCE_S`."""
        deadline = nullcontext() if self._file or patient else asyncio.timeout(SILENCE_S)
        try:
            async with deadline, self._engine.begin() as connection:
                yield connection
        except (SQLAlchemyError, OSError) as error:
            self._silences += isinstance(error, TimeoutError)
            # After its first line, PostgreSQL's message may quote the row.
            cause = str(error.orig if isinstance(error, DBAPIError) else error).partition("\n")[0]
            raise StoreError(f"the database failed: {cause or type(error).__name__}") from None

    def compile(self, statement: ClauseElement) -> str:
        """SQL for `exec_driver_sql`, which spares a bulk write the conversion of each row."""
        return str(statement.compile(dialect=self._engine.dialect))

    async def drop_caches(self) -> None:
        """Free the pages that SQLite holds for each idle connection."""
        if self._file is None:
            return
        async with AsyncExitStack() as held:
            while cast(QueuePool, self._engine.pool).checkedin():
                connection = await held.enter_async_context(self.transaction())
                await connection.exec_driver_sql("PRAGMA shrink_memory")

    async def aclose(self) -> None:
        await self._engine.dispose()

    def _replace_if_stale(self, _connection: object, entry: ConnectionPoolEntry, _proxy: object) -> None:
        """When one connection falls silent, the others of its time would each cost `SILENCE_S` too."""
        if entry.info.setdefault("silences", self._silences) != self._silences:
            raise DisconnectionError

    @asynccontextmanager
    async def _opening(self) -> AsyncIterator[None]:
        try:
            yield
        # A driver lets some of its own errors through, such as for an unknown option in the URL.
        except Exception as error:
            await self.aclose()
            raise ConfigError(f"cannot open {shown(self._engine.url)}: {error}") from error

    async def _migrate(self) -> None:
        if self._file:
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # SQLite gives the log and its index the mode of this file.
            self._file.touch(mode=0o600)
        async with self.transaction() as connection:
            if await connection.run_sync(_revision) == REVISION:
                return
        async with self._alone() as connection:
            await connection.run_sync(_upgrade)

    @asynccontextmanager
    async def _alone(self) -> AsyncIterator[AsyncConnection]:
        """A transaction that covers schema changes, in one process at a time."""
        if self._file is None:
            async with self.transaction(patient=True) as connection:
                await connection.execute(text(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})"))
                yield connection
            return
        # Two connections that change the journal mode together fail instead of waiting, so lock the folder.
        folder = os.open(self._file.parent, os.O_RDONLY)
        try:
            await asyncio.to_thread(fcntl.flock, folder, fcntl.LOCK_EX)
            async with self.transaction() as connection:
                await connection.execute(text("PRAGMA journal_mode = WAL"))
                await connection.execute(text("BEGIN IMMEDIATE"))
                yield connection
        finally:
            os.close(folder)


def shown(url: URL) -> str:
    """Without its password, which the query may hold too."""
    return url.set(query={}, drivername=url.get_backend_name()).render_as_string(hide_password=True)


def database_url(settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create(_DRIVERS["sqlite"], database=str(settings.data_dir / "talkover.db"))
    try:
        url = make_url(settings.database_url.get_secret_value())
        url = url.set(drivername=_DRIVERS[url.get_backend_name()])
    except (ArgumentError, KeyError, ValueError):
        raise ConfigError("database_url must be sqlite:///FILE or postgresql://USER@HOST/NAME") from None
    if url.get_backend_name() == "sqlite" and url.database in (None, "", ":memory:"):
        raise ConfigError("database_url must name a file: other processes cannot share a database in memory")
    return url


def _configure_sqlite(connection: Any, _record: object) -> None:
    cursor = connection.cursor()
    cursor.execute("PRAGMA foreign_keys = ON")
    # In WAL mode a commit then outlives a killed process without waiting for the disk.
    cursor.execute("PRAGMA synchronous = NORMAL")
    # Each live call keeps changing one page of the history's index. Hold 8 MiB of pages in memory, and let
    # the log reach 32 MiB so that a page is copied back once for several changes.
    cursor.execute("PRAGMA cache_size = -8192")
    cursor.execute("PRAGMA wal_autocheckpoint = 8192")
    cursor.close()


def _revision(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT version_num FROM alembic_version"))
    return revision


def _upgrade(connection: Connection) -> None:
    from alembic.command import upgrade
    from alembic.config import Config
    from alembic.util import CommandError

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "talkover.server.store:migrations")
    try:
        upgrade(config, "head")
    except CommandError as error:
        raise ConfigError(f"its schema is from a newer talkover, or another program ({error})") from None
