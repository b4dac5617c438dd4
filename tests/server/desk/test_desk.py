"""Work that outlives the call, the process and the node. Gateways of one test share a database."""

import asyncio
import gc
import sys
from dataclasses import replace

import pytest

from talkover.client import End, connect
from talkover.server.desk import ledger
from talkover.server.store import StoreError, tasks
from talkover.session.tables import Event
from talkover.testing import Reply, Timing, tone
from tests.agents import Phone, Puppet, command, delegating, push, stays
from tests.calls import eventually, new_token, texts_of, until
from tests.parrot import parrot
from tests.process import ready, started

RESTARTED = "the service restarted."


async def ask(stack, gateway, token, agent):
    """Start a task, and hang up."""
    phone = await Phone.place(stack, gateway, token, mode="manual")
    await phone.call.send_text("Work.")
    task = await agent.task()
    await phone.hang_up()
    return task


@pytest.mark.parametrize("mode", ["duplex", "manual", "vad"])
async def test_a_push_is_spoken_now_or_on_the_next_call_and_once(serve_duplex, stack, mode):
    gateway, sim = await serve_duplex()
    token = await new_token(gateway)
    npcid = gateway.keys.verify(token)
    assert (await push(gateway, npcid, "Earlier.")).status_code == 200
    phone = await Phone.place(stack, gateway, token, mode=mode)
    await phone.hears("Earlier.")
    await push(gateway, npcid, "Now.")
    await phone.hears("Now.")
    await phone.hang_up()
    again = await Phone.place(stack, gateway, token, mode=mode)
    await stays(lambda: not again.said, 0.7)
    assert [session.spoken for session in sim.sessions] == [["Earlier.", "Now."], []]


async def test_a_push_waits_for_the_devices_turn_to_end(serve, stack):
    gateway = await serve(parrot("Hello."))
    phone = await Phone.place(stack, gateway, await new_token(gateway), mode="manual")
    await phone.call.send_audio(tone(0.1))
    await asyncio.sleep(0.1)
    await push(gateway, phone.call.npcid, "Door.")
    await stays(lambda: not phone.said, 0.3)
    await phone.call.end_turn()
    await phone.hears("Door.")
    assert len({event.task for event in phone.of(End)}) == 2


async def test_calls_on_two_nodes_hear_each_push_once_between_them(serve, stack):
    nodes = [await serve(parrot()) for _ in range(3)]
    token = await new_token(nodes[0])
    phones = [await Phone.place(stack, node, token, mode="manual") for node in nodes[1:]]
    for number in range(8):
        await push(nodes[0], phones[0].call.npcid, f"Push {number}.")
        await asyncio.sleep(0.15)

    def heard():
        return sorted(text for phone in phones for text in texts_of(phone.events))

    await eventually(lambda: len(heard()) >= 8)
    await stays(lambda: heard() == [f"Push {number}." for number in range(8)], 0.7)


async def test_another_nodes_task_is_not_taken_for_dead_and_its_result_arrives(serve, stack, monkeypatch):
    monkeypatch.setattr(tasks, "LEASE_S", 2)
    monkeypatch.setattr(ledger, "RENEW_S", 0)
    agent = Puppet()
    busy = await serve(parrot(), agent=agent.run)
    token = await new_token(busy)
    await ask(stack, busy, token, agent)
    phone = await Phone.place(stack, await serve(parrot()), token)
    await stays(lambda: not phone.said, 3.2)
    agent.finish("Done.")
    await phone.hears("Done.")


async def test_a_stored_result_with_no_word_to_read_is_announced_and_not_tried_for_ever(serve_duplex, stack):
    gateway, sim = await serve_duplex()
    token = await new_token(gateway)
    await gateway.store.tasks.save([(tasks.Errand(gateway.keys.verify(token), "👍"), "due")])
    await Phone.place(stack, gateway, token)
    assert (await (await sim.session()).expect("speech_text_buffer.commit"))["text"] == "That task is done."


async def test_a_stop_fails_the_running_tasks_and_the_next_start_says_so(serve, stack):
    agent = Puppet()
    first = await serve(parrot(), agent=agent.run)
    token = await new_token(first)
    task = await ask(stack, first, token, agent)
    await first.__aexit__(None, None, None)
    assert agent.stopped == [task]
    phone = await Phone.place(stack, await serve(parrot()), token)
    await phone.hears(RESTARTED)


async def test_a_killed_gateways_task_is_reported_as_failed(serve_duplex, stack, tmp_path, monkeypatch):
    survivor, sim = await serve_duplex()
    monkeypatch.setenv("TALKOVER_DATA_DIR", str(survivor.settings.data_dir))
    monkeypatch.setenv("TALKOVER_TASKS__RECONNECT_GRACE_MS", "0")
    (tmp_path / "slow.py").write_text("import time\ndef agent(task):\n    time.sleep(1000)\n")
    flags = f"--port 0 --tcp-port 0 --engine doubao-duplex --engine-url {sim.url} --agent slow:agent"
    flags += " --interaction-mode frontend-agent --result-delivery speech_text"
    async with started(tmp_path, "serve", *flags.split()) as server:
        url, token = await ready(server)
        async with connect(url, token) as call:
            model = await sim.session()
            await model.hear(delegating("Work."))
            await until(call)
        await model.wait_closed()
    phone = await Phone.place(stack, survivor, token)
    await phone.hears(RESTARTED)


async def test_a_result_is_spoken_while_the_store_is_away_and_not_again(serve_duplex, stack, monkeypatch):
    async def away(*_):
        raise StoreError("away")

    agent = Puppet()
    gateway, sim = await serve_duplex(agent=agent.run, interaction_mode="frontend-agent")
    phone = await Phone.place(stack, gateway, await new_token(gateway))
    model = await sim.session()
    await model.hear(delegating("Work."))
    await phone.hears("On it.")
    with monkeypatch.context() as patch:
        patch.setattr(gateway.store.tasks, "save", away)
        agent.finish("Done.")
        await phone.hears("Done.")
        await model.hear(delegating("More.", then="Not now."))
        await phone.hears("Not now.")
    assert "backend_unavailable" in list(model.tool_results.values())[-1]
    await eventually(lambda: not gateway.desk._ledger)
    assert not await gateway.store.tasks.claim([phone.call.npcid])
    assert [m.text for m in await gateway.store.tasks.history(phone.call.npcid)] == ["Work.", "Done."]


async def test_deleting_a_character_cancels_its_task(serve, stack):
    agent = Puppet()
    gateway = await serve(parrot(), agent=agent.run)
    task = await ask(stack, gateway, await new_token(gateway), agent)
    await gateway.store.characters.delete(task.npcid)
    gateway.calls.on_deleted(task.npcid)
    await eventually(lambda: agent.stopped and not gateway.desk._ledger)


async def growth(gateway, turn):
    """Python objects that 9000 turns leave behind, after 1000 to warm up."""
    blocks = []
    for numbers in (range(1000), range(1000, 10_000)):
        for number in numbers:
            await turn(number)
        await gateway.store.history.flush()
        gc.collect()
        blocks.append(sys.getallocatedblocks())
    return blocks[1] - blocks[0]


async def test_a12_a_shells_memory_is_flat_over_ten_thousand_turns(serve, place):
    async def agent(task):
        return task.input

    async def turn(number):
        # A device that sent frames this fast would be cut off.
        session.take(b"%08d" % number, Event.TEXT, "Hi.")
        session.take(b"%08d" % number, Event.END)
        assert texts_of(await until(call)) == ["Hi."]

    gateway = await serve(parrot(), agent=agent)
    call = await place(gateway, mode="manual")
    [session] = await eventually(lambda: gateway.desk._sessions.get(call.npcid))
    assert await growth(gateway, turn) < 2000


async def test_a12_a_frontends_memory_is_flat_over_ten_thousand_turns(serve_duplex, place):
    async def agent(task):
        return "K"

    async def turn(number):
        await model.hear("Hi.")
        if number % 20 == 19 or number < 300:  # the first 300 fill the bounded lists of ids
            await command(model, "realtime_delegation", {"input": "Work."})
            await model.say(Reply("A", seconds=0.01))
            assert texts_of(await until(call)) == ["K"]
            model.tool_results.clear()

    sim = {"timing": replace(Timing.quick(), speed=1e6, usage=(0, 0))}
    gateway, sim = await serve_duplex(agent=agent, interaction_mode="frontend-agent", sim=sim)
    call, model = await place(gateway, mode="manual"), await sim.session()
    sim.record = False
    assert await growth(gateway, turn) < 450  # one object for each delegation
