"""A provider session that waits for its caller to come back."""

import asyncio
from dataclasses import replace

import pytest

from talkover.session.liaison.trigger import TRIGGER_WORDS
from talkover.testing import Reply, Timing, Turn, tone
from tests.agents import command, from_the_block, results_in, short, stays
from tests.calls import eventually, history_of, level, seconds_at


async def away(frontend, *script, **options):
    """A scene whose caller has started a task, and hung up."""
    s = await frontend(*script, **options)
    await s.delegate()
    await s.phone.hang_up()
    return s


async def closes(s):
    """The scene's provider session gets a proper goodbye."""
    await s.model.wait_closed()
    assert s.model.received("session.close")


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize(
    ("delivery", "words"), [("speech_text", "Booked."), ("trigger_audio", "News: Booked.")]
)
async def test_a49_a_returning_caller_goes_on_in_the_session_that_holds_the_question(
    frontend, delivery, words, shards
):
    s = await away(frontend, Turn(TRIGGER_WORDS, from_the_block), result_delivery=delivery, shards=shards)
    await s.come_back()
    await s.phone.hang_up()
    await s.come_back()
    s.agent.finish("Booked.")
    await s.phone.hears(words)
    assert len(s.sim.sessions) == 1 and s.phone.said == words
    assert s.model.history[0][1].startswith("Book a table.")
    assert results_in(s.model)[0]["delegation_id"] == s.agent.tasks[0].id
    await s.phone.hang_up()
    await closes(s)
    await eventually(lambda: not s.gateway.calls.switchboard.lines)


async def test_a49_the_returning_device_is_heard_and_can_cancel(frontend):
    s = await away(frontend, Turn("Still on it?", short("Yes.")), shards=2)
    await s.come_back()
    await s.phone.call.send_audio(tone(0.2), realtime=True)
    await s.phone.hears("Yes.")
    assert s.phone.prompts == ["Still on it?"]
    receipt = await command(s.model, "cancel_task", {"delegation_id": s.agent.tasks[0].id})
    assert receipt["kind"] == "accepted"


async def test_a49_nothing_said_in_the_callers_absence_is_played_run_or_remembered(frontend):
    s = await frontend(sim={"timing": replace(Timing.quick(), speed=5)})
    task = await s.delegate()
    story = s.model.say(Reply("Once upon a time.", audio=level(3000, 60)))
    await eventually(lambda: seconds_at(s.phone.events, 3000))
    await s.phone.hang_up()
    await s.model.expect("response.cancel")
    await story
    await s.model.hear("Absent words.")
    assert (await command(s.model, "cancel_task", {"delegation_id": task.id}))["kind"] == "rejected"
    await s.model.say(Reply("Absent answer.", audio=level(3000, 60)))
    await s.come_back()
    s.agent.finish("Booked.")
    await s.phone.hears("Booked.")
    assert s.phone.said == "Booked." and not seconds_at(s.phone.events, 3000) and not s.phone.prompts
    assert "Absent" not in str(await history_of(s.gateway, task.npcid))


@pytest.mark.parametrize("cause", ["grace", "result", "drain", "stop"])
async def test_a49_the_session_is_kept_no_longer_than_it_can_be_of_use(frontend, cause):
    s = await away(frontend, tasks={"reconnect_grace_ms": 1500 if cause == "grace" else 600_000})
    assert s.gateway.calls.switchboard.lines and not s.gateway.calls.live
    if cause == "result":
        s.agent.finish("Booked.")
    elif cause == "drain":
        s.stack.callback(asyncio.create_task(s.gateway.drain()).cancel)
    elif cause == "stop":
        await s.gateway.__aexit__(None, None, None)
    await closes(s)
    await eventually(lambda: not s.gateway.calls.switchboard.lines)
    assert bool(s.agent.stopped) == (cause == "stop")


@pytest.mark.parametrize("misfit", [{"mode": "manual"}, {"voiceid": "another"}], ids=["mode", "voice"])
async def test_a49_a50_any_other_call_closes_it_and_has_the_result_read_out(frontend, misfit):
    s = await away(frontend)
    await stays(lambda: not s.model.closed, 0.2)
    first = s.model
    await s.dial(**misfit)
    await first.wait_closed()
    s.agent.finish("Booked.")
    await s.phone.hears("Booked.")
    assert first.received("session.close") and not s.model.received("conversation.item.update")


async def test_a49_a50_a_kept_session_that_the_provider_ended_is_replaced_only_on_return(frontend):
    s = await away(frontend)
    await s.model.expire()
    await stays(lambda: len(s.sim.handshakes) == 1, 0.7)
    await s.dial()
    s.agent.finish("Booked.")
    await s.phone.hears("Booked.")
    assert s.model.spoken == ["Booked."] and not s.model.received("conversation.item.update")


async def test_a49_no_session_is_kept_when_another_call_takes_the_task(frontend):
    s = await frontend()
    await s.delegate()
    phone, model = s.phone, s.model
    await s.dial()
    await eventually(lambda: len(s.gateway.desk._sessions[phone.call.npcid]) == 2)
    await phone.hang_up()
    await model.wait_closed()
