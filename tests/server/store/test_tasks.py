import asyncio

from talkover.engines.base import Message
from talkover.server.store import tasks
from talkover.server.store.tasks import Errand


async def test_of_many_claims_on_two_nodes_each_result_goes_to_one(store, other):
    npcid = await store.characters.create()
    for number in range(20):
        assert await store.tasks.push(npcid, f"{number:02}\0", 64)
    claims = await asyncio.gather(*(node.tasks.claim([npcid]) for node in (store, other) * 4))
    assert sorted(e.text for claim in claims for e in claim) == [f"{number:02}?" for number in range(20)]
    assert not await other.tasks.owed([npcid])


async def test_a_running_task_is_claimed_only_once_its_lease_has_run_out(store, other, sql):
    npcid = await store.characters.create()
    errand = Errand(npcid, status="running", request="Book.")
    await store.tasks.save([(errand, "held")])
    assert not await other.tasks.claim([npcid])
    await sql("UPDATE tasks SET due_us = 0")
    await store.tasks.save([], renew=[errand.task_id])
    assert not await other.tasks.claim([npcid])
    await sql("UPDATE tasks SET due_us = 0")
    assert await other.tasks.claim([npcid]) == [errand]
    await other.tasks.save([(errand, "spoken")])
    await store.tasks.save([], renew=[errand.task_id])
    assert await sql("SELECT due_us FROM tasks") == [(None,)]


async def test_the_poll_finds_news_for_anyone_and_old_results_for_newcomers(store, sql):
    old, new, idle = await store.characters.create_many(3)
    await store.tasks.push(old, "Old.", 1)
    await sql("UPDATE tasks SET due_us = 1")
    await store.tasks.push(new, "New.", 1)
    assert await store.tasks.owed([]) == {new}
    assert await store.tasks.owed([old, idle]) == {old, new}


async def test_history_is_bounded_and_spares_what_is_unspoken(store, sql):
    npcid = await store.characters.create()
    await store.tasks.push(npcid, "Waiting.", 1)
    await store.tasks.save([(Errand(npcid, f"A{n}", request=f"Q{n}"), "spoken") for n in range(30)])
    history = await store.tasks.history(npcid)
    assert history[:2] == [Message("user", "Q10"), Message("model", "A10")] and len(history) == 40
    assert await sql("SELECT count(*) FROM tasks") == [(tasks.HISTORY + 1,)]
    await store.characters.delete(npcid)
    await store.tasks.save([(Errand(npcid), "due")])
    assert await sql("SELECT count(*) FROM tasks") == [(0,)]
