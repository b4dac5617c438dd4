from contextlib import aclosing

from talkover.server.store import Store, images


async def test_each_character_keeps_its_latest_few(store, sql):
    busy, quiet = await store.characters.create_many(2)
    assert await store.images.newest(quiet) is None
    await store.images.add(quiet, b"quiet")
    names = [await store.images.add(busy, bytes([n])) for n in range(images.MAX_IMAGES + 1)]
    assert await store.images.get(busy, names[0]) is None
    assert (await store.images.get(busy, names[1])).jpeg == b"\1"
    assert await store.images.get(quiet, names[1]) is None
    assert (await store.images.newest(busy)).jpeg == bytes([images.MAX_IMAGES])

    await store.characters.delete(busy)
    assert await store.images.add(busy, b"late") is None
    assert await sql("SELECT jpeg FROM images") == [(b"quiet",)]


async def test_an_old_picture_is_unreadable_and_the_next_start_purges_it(store, settings, sql):
    npcid = await store.characters.create()
    await store.images.add(npcid, b"old")
    await sql("UPDATE images SET at_us = at_us - 300000000")
    assert 300 <= (await store.images.newest(npcid)).age_s < 600
    await sql("UPDATE images SET at_us = at_us - 301000000")
    assert await store.images.newest(npcid) is None
    async with aclosing(await Store.open(settings)):
        assert await sql("SELECT id FROM images") == []


async def test_purging_needs_no_request_and_then_stops(store, sql, monkeypatch, no_task_is_left):
    monkeypatch.setattr(images, "LIFETIME_S", 0.1)
    monkeypatch.setattr(images, "PURGE_INTERVAL_S", 0.02)
    assert await store.images.add(await store.characters.create(), b"brief")
    await no_task_is_left()
    assert await sql("SELECT id FROM images") == []
