"""A database that a release wrote opens whole."""

import time
from contextlib import aclosing
from pathlib import Path

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, select

from talkover.engines.base import Message
from talkover.server.store import Store
from talkover.server.store.database import Database, database_url
from talkover.server.store.tables import metadata

DATA = Path(__file__).parents[2] / "data"


async def rows(connection, schema):
    tables = (table for name, table in schema.tables.items() if name != "alembic_version")
    return {t.name: (await connection.execute(select(t).order_by(*t.primary_key))).all() for t in tables}


async def test_every_row_of_the_first_release_is_kept_and_usable(settings, monkeypatch):
    url, old_schema = database_url(settings), MetaData()
    async with aclosing(Database(url)) as old, old.transaction() as connection:
        for statement in (DATA / f"0.1.0-{url.get_backend_name()}.sql").read_text("utf-8").splitlines()[1:]:
            await connection.exec_driver_sql(statement)
        await connection.run_sync(old_schema.reflect)
        before = await rows(connection, old_schema)
    assert len(before) == 7 and all(before.values())
    # Pictures and codes expire.
    monkeypatch.setattr(time, "time", lambda: before["images"][0].at_us / 1e6 + 5)

    async with aclosing(await Store.open(settings)) as store:
        async with store._database.transaction() as connection:
            assert await rows(connection, old_schema) == before
            context = await connection.run_sync(MigrationContext.configure)
            assert await connection.run_sync(lambda _: compare_metadata(context, metadata)) == []
        npcid = await store.characters.for_purpose("page")
        store.history.append(npcid, Message("user", "Again."))
        await store.history.flush()
        record = await store.load_call(npcid)
        assert record.character.name == "Ada"
        assert [message.text for message in record.history] == ["你好, it's me.", "Hello", "Again."]
        assert (await store.images.newest(npcid)).jpeg == b"\xff\xd8\x00\xff\xd9"
        assert await store.tasks.history(npcid) == [Message("user", "Do."), Message("model", "Done.")]
        assert [errand.text for errand in await store.tasks.claim([npcid])] == ["Owed."]
        waiting, admitted = await store.devices.all()
        assert waiting.code and admitted.npcid == npcid
        assert await store.devices.find(admitted.mac, "one") == admitted
        assert await store.secrets.agree("api_key", "another") == "made-up"
