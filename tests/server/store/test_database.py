import asyncio
import os
import signal
import stat
from contextlib import aclosing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import make_url, text

from talkover.errors import ConfigError
from talkover.server.config import Settings
from talkover.server.store import Store, StoreError
from talkover.server.store import database as module
from talkover.server.store.database import Database
from talkover.server.store.tables import REVISION, metadata


async def test_migrations_match_the_tables(settings):
    async with aclosing(await Database.open(settings)) as database, database.transaction() as connection:
        context = await connection.run_sync(MigrationContext.configure)
        assert await connection.run_sync(lambda _: compare_metadata(context, metadata)) == []
        assert await connection.run_sync(lambda _: context.get_current_revision()) == REVISION


async def test_simultaneous_first_opens_migrate_once(settings):
    stores = await asyncio.gather(*(Store.open(settings) for _ in range(4)))
    npcid = await stores[0].characters.create()
    for store in stores:
        assert await store.load_call(npcid)
        await store.aclose()


async def test_a_newer_schema_is_refused(settings, sql):
    await sql("UPDATE alembic_version SET version_num = 'future'")
    with pytest.raises(ConfigError, match="newer talkover"):
        await Store.open(settings)


async def test_sqlite_is_private_and_in_wal_mode(tmp_path):
    async with aclosing(await Database.open(Settings(data_dir=tmp_path))) as database:
        async with database.transaction() as connection:
            assert await connection.scalar(text("PRAGMA journal_mode")) == "wal"
        assert [stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()] == [0o600] * 3


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("hunter2", "must be sqlite"),
        ("mysql://me:hunter2@/db", "must be sqlite"),
        ("sqlite://", "must name a file"),
        ("sqlite:///{folder}/notes.txt", "not a database"),
        ("postgresql://me:hunter2@/db?host={folder}", r"cannot open|talkover\[postgres\]"),
    ],
)
async def test_an_unusable_database_is_named_without_its_password(url, cause, tmp_path):
    (tmp_path / "notes.txt").write_text("shopping list\n" * 100)
    with pytest.raises(ConfigError, match=cause) as caught:
        await Store.open(Settings(data_dir=tmp_path, database_url=url.format(folder=tmp_path)))
    assert "hunter2" not in str(caught.value)


async def test_a_server_that_turns_connections_away_gives_a_store_error(postgres, tmp_path):
    url = make_url(postgres())
    settings = Settings(data_dir=tmp_path, database_url=str(url))
    async with aclosing(await Database.open(settings)) as database, database.transaction() as held:
        await held.execute(text(f"ALTER DATABASE {url.database} SET session_preload_libraries = absent"))
        await held.commit()
        with pytest.raises(StoreError, match="absent"):
            async with database.transaction():
                pass


async def test_connections_that_fall_silent_are_given_up_together(postgres, tmp_path, monkeypatch):
    """As after a failover: the old connections neither answer nor close, and new ones work."""

    async def backends():
        async with store._database.transaction() as one, store._database.transaction() as other:
            return {await each.scalar(text("SELECT pg_backend_pid()")) for each in (one, other)}

    async with aclosing(await Store.open(Settings(data_dir=tmp_path, database_url=postgres()))) as store:
        npcid = await store.characters.create()
        for backend in (old := await backends()):
            os.kill(backend, signal.SIGSTOP)
        try:
            with monkeypatch.context() as patch, pytest.raises(StoreError, match="Timeout"):
                patch.setattr(module, "SILENCE_S", 0.2)
                await asyncio.wait_for(store.load_call(npcid), 30)
            assert await store.load_call(npcid)
            assert not old & (new := await backends())
            assert await backends() == new
        finally:
            for backend in old:
                os.kill(backend, signal.SIGCONT)
