import asyncio
import selectors
import sqlite3
from contextlib import aclosing, asynccontextmanager, closing
from types import SimpleNamespace

import pytest

from talkover.engines.base import Message
from talkover.server.config import Settings
from talkover.server.store import Store, StoreError, history


async def texts(store, npcid):
    return [entry.text for entry in await store.history.page(npcid, 100)]


async def test_it_writes_by_itself_and_then_runs_no_timer(store, other, no_task_is_left):
    npcid = await store.characters.create()
    message = Message("model", "as appended", interrupted=True)
    store.history.append(npcid, message)
    message.text = "changed later"
    await no_task_is_left()
    assert (await other.load_call(npcid)).history == [Message("model", "as appended", interrupted=True)]


class Skipping(selectors.DefaultSelector):
    """Moves its clock on instead of sleeping."""

    now = 0.0

    def select(self, timeout):
        self.now += timeout
        return super().select(0)


def test_each_message_is_committed_within_a_second_even_if_a_write_takes_300_ms():
    clock, waits = Skipping(), []

    @asynccontextmanager
    async def transaction():
        rows = []
        yield SimpleNamespace(exec_driver_sql=lambda _, batch: asyncio.sleep(0.3, rows.extend(batch)))
        waits.extend(clock.now - float(row.text) for row in rows)

    async def talk():
        asyncio.get_running_loop().time = lambda: clock.now
        log = history.History(SimpleNamespace(compile=str, transaction=transaction))
        for pause in [0.01] * 500 + [0.1, 0.5, 0.7, 2] * 5:
            log.append("npc", Message("user", str(clock.now)))
            await asyncio.sleep(pause)

    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(clock)) as runner:
        runner.run(talk())
    assert len(waits) == 520 and max(waits) < 0.95


async def test_closing_writes_everything_in_order(store, other, monkeypatch):
    monkeypatch.setattr(history, "FLUSH_DELAY_S", 3600)
    monkeypatch.setattr(history, "_MAX_BATCH", 7)
    npcid = await store.characters.create()
    for number in range(30):
        store.history.append(npcid, Message("user", str(number)))
    await store.aclose()
    assert await texts(other, npcid) == [str(number) for number in range(30)]


async def test_a_deleted_character_or_odd_text_spoils_no_batch(store, other, sql):
    kept, gone = await store.characters.create_many(2)
    store.history.append(gone, Message("user", "stored"))
    await store.history.flush()
    store.history.append(gone, Message("user", "waiting"))
    store.history.append(kept, Message("user", "a\0b\ud800'); 你好"))
    await other.characters.delete(gone)
    await other.characters.create()  # SQLite gives it the deleted row's number.
    await store.history.flush()
    assert await sql("SELECT text FROM messages") == [("a?b?'); 你好",)]


async def test_an_outage_is_bounded_and_what_fits_is_written_after_it(store, sql, monkeypatch, caplog):
    monkeypatch.setattr(history, "FLUSH_DELAY_S", 0.01)
    monkeypatch.setattr(history, "MAX_WAITING_SIZE", 3000)
    npcid = await store.characters.create()
    await sql("ALTER TABLE messages RENAME TO away")
    for letter in "abc":
        store.history.append(npcid, Message("user", letter * 1000))
    with pytest.raises(StoreError):
        await store.history.flush()
    while "2 history messages wait, 1 dropped" not in caplog.text:
        await asyncio.sleep(0.01)
    await sql("ALTER TABLE away RENAME TO messages")
    await store.history.flush()
    store.history.append(npcid, Message("user", "d" * 1000))
    assert await texts(store, npcid) == [letter * 1000 for letter in "abd"]
    assert "aaa" not in caplog.text


async def test_closing_in_an_outage_reports_the_loss(store, sql, caplog):
    store.history.append(await store.characters.create(), Message("user", "hello"))
    await sql("DROP TABLE messages")
    await store.aclose()
    assert "1 history messages are lost" in caplog.text


async def test_a_locked_database_delays_history_but_not_calls(tmp_path, caplog, no_task_is_left):
    file = tmp_path / "locked.db"
    settings = Settings(data_dir=tmp_path, database_url=f"sqlite:///{file}?timeout=0.05")
    async with aclosing(await Store.open(settings)) as store:
        npcid = await store.characters.create()
        with closing(sqlite3.connect(file)) as holder:
            holder.execute("BEGIN IMMEDIATE")
            store.history.append(npcid, Message("user", "hello"))
            while "database is locked" not in caplog.text:
                await asyncio.sleep(0.01)
            assert (await store.load_call(npcid)).history == [Message("user", "hello")]
            holder.rollback()
            await no_task_is_left()
            assert holder.execute("SELECT text FROM messages").fetchall() == [("hello",)]
