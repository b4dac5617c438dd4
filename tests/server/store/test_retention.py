import asyncio
from contextlib import aclosing

import pytest
from alembic.command import upgrade
from alembic.config import Config
from sqlalchemy import event

from talkover.engines.base import Message
from talkover.errors import ConfigError
from talkover.server.config import load_settings
from talkover.server.store import Store, retention
from talkover.server.store.database import Database
from talkover.server.store.database import database_url as url_of
from talkover.server.store.tasks import Errand
from tests.calls import eventually
from tests.parrot import parrot

DAY_US = 86_400 * 10**6


async def say(store, sql, npcid, texts, days_ago):
    for text in texts:
        store.history.append(npcid, Message("user", text))
    await store.history.flush()
    await sql(f"UPDATE messages SET at_us = at_us - {days_ago * DAY_US} WHERE text IN {(*texts, '')}")


async def test_old_messages_go_in_batches_and_those_of_a_wrong_clock_hold_up_none(store, sql, monkeypatch):
    monkeypatch.setattr(retention, "BATCH", 3)
    npcid, batches = await store.characters.create(), []
    await say(store, sql, npcid, "ABCD", days_ago=-900)
    await say(store, sql, npcid, "abcdefgh", days_ago=31)
    await say(store, sql, npcid, "wxyz", days_ago=29)
    assert await store.retention.prune(1e300) == 0
    engine = store._database._engine.sync_engine
    event.listen(engine, "after_cursor_execute", lambda _, cursor, *__: batches.append(cursor.rowcount))
    assert await store.retention.prune(30) == 8
    assert [count for count in batches if count] == [3, 3, 2]
    assert "".join(message.text for message in (await store.load_call(npcid)).history) == "ABCDwxyz"


async def test_a_task_goes_only_once_it_was_spoken_long_ago(store, sql):
    npcid = await store.characters.create()
    fates = {"old": "spoken", "new": "spoken", "owed": "due", "running": "held"}
    await store.tasks.save([(Errand(npcid, text, request="Do."), fate) for text, fate in fates.items()])
    for column in ("spoken_us", "due_us"):
        await sql(f"UPDATE tasks SET {column} = {column} - {2 * DAY_US} WHERE text != 'new'")
    assert await store.retention.prune(1) == 1
    assert await sql("SELECT text FROM tasks ORDER BY id") == [("new",), ("owed",), ("running",)]


async def test_a_gateway_prunes_only_if_told_to_and_outlasts_an_outage(
    serve, store, sql, database_url, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(retention, "INTERVAL_S", 0.01)
    await say(store, sql, await store.characters.create(), "ab", days_ago=9000)
    await serve(parrot(), data_dir=tmp_path, database_url=database_url)
    await asyncio.sleep(0.1)
    assert await sql("SELECT count(*) FROM messages") == [(2,)]
    await sql("ALTER TABLE messages RENAME TO away")
    await serve(parrot(), data_dir=tmp_path, database_url=database_url, history_retention_days=30)
    await eventually(lambda: "old history is not deleted yet" in caplog.text)
    await sql("ALTER TABLE away RENAME TO messages")
    while await sql("SELECT id FROM messages"):
        await asyncio.sleep(0.01)


def test_zero_days_is_refused_since_it_could_mean_for_ever():
    with pytest.raises(ConfigError, match="history_retention_days"):
        load_settings(history_retention_days=0)


async def test_the_tasks_of_an_older_schema_are_kept_and_age_from_its_upgrade(settings):
    def make_old(connection):
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "talkover.server.store:migrations")
        upgrade(config, "0005")
        connection.exec_driver_sql("INSERT INTO characters (id, npcid) VALUES (1, 'npc')")
        connection.exec_driver_sql(
            "INSERT INTO tasks (character_id, task_id, request, status, text, due_us) "
            "VALUES (1, 'a', 'Do.', 'completed', 'Done.', NULL), (1, 'b', NULL, 'completed', 'Owed.', 1)"
        )

    async with aclosing(Database(url_of(settings))) as old, old.transaction() as connection:
        await connection.run_sync(make_old)
    async with aclosing(await Store.open(settings)) as store:
        assert await store.retention.prune(1) == 0
        assert await store.tasks.history("npc") == [Message("user", "Do."), Message("model", "Done.")]
        assert await store.retention.prune(0) == 1
        assert [errand.text for errand in await store.tasks.claim(["npc"])] == ["Owed."]
