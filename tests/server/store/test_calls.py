import asyncio
import random

from sqlalchemy import Engine, event

from talkover.engines.base import Message
from talkover.server.store import Character, StoreError


async def test_a_call_gets_its_character_and_last_forty_messages(store):
    npcid = await store.characters.create(name="Ada", instructions="Be brief.", voice="amy", engine="local")
    said = [Message("model" if n % 2 else "user", f'"{n}",\n你', n % 3 == 0) for n in range(100)]
    for message in said[:90]:
        store.history.append(npcid, message)
    await store.history.flush()
    assert (await store.load_call(npcid)).history == said[50:90]
    for message in said[90:]:
        store.history.append(npcid, message)
    first, second = await asyncio.gather(store.load_call(npcid), store.load_call(npcid))
    assert first.character == Character(npcid, "Ada", "Be brief.", "amy", "local")
    first.history.clear()
    assert second.history == said[60:]


async def test_loads_that_race_writes_neither_miss_nor_repeat_a_message(store):
    rng = random.Random(1)
    said = {npcid: [] for npcid in await store.characters.create_many(3)}
    for _ in range(60):
        npcid = rng.choice(list(said))
        for _ in range(rng.choice([0, 1, 2, 50])):
            said[npcid].append(Message("user", rng.choice(["yes", "no"])))
            store.history.append(npcid, said[npcid][-1])
        flush = asyncio.create_task(store.history.flush())
        await asyncio.sleep(rng.random() * 0.002)
        assert (await store.load_call(npcid)).history == said[npcid][-40:]
        await flush


async def test_a_burst_shares_queries_and_survives_a_cancelled_load(store):
    npcids = await store.characters.create_many(1000)
    statements = []

    def count(_connection, _cursor, statement, *_):
        statements.append(statement)

    event.listen(Engine, "before_cursor_execute", count)
    try:
        cancelled, *loads = (asyncio.create_task(store.load_call(n)) for n in [npcids[0], "nobody", *npcids])
        await asyncio.sleep(0)
        cancelled.cancel()
        unknown, *records = await asyncio.gather(*loads)
    finally:
        event.remove(Engine, "before_cursor_execute", count)
    assert unknown is None
    assert [record.character.npcid for record in records] == npcids
    assert 0 < len(statements) < 50


async def test_changes_by_another_process_are_seen_at_once(store, other):
    npcid = await other.characters.create()
    assert (await store.load_call(npcid)).character.voice is None
    assert await other.characters.modify(npcid, voice="amy")
    assert (await store.load_call(npcid)).character.voice == "amy"
    store.history.append(npcid, Message("user", "hello"))
    assert await other.characters.delete(npcid)
    assert await store.load_call(npcid) is None


async def test_a_failure_reaches_each_load_and_the_next_one_works(store, sql):
    npcid = await store.characters.create()
    await sql("ALTER TABLE characters RENAME TO away")
    failures = await asyncio.gather(store.load_call(npcid), store.load_call("x"), return_exceptions=True)
    assert [type(failure) for failure in failures] == [StoreError, StoreError]
    await sql("ALTER TABLE away RENAME TO characters")
    assert await store.load_call(npcid)
