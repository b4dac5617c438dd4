import asyncio
import json
import re

import pytest

from talkover.client import End, Text
from talkover.engines.base import Message
from talkover.engines.cascade import ChatModel
from talkover.session.liaison import commands
from talkover.session.liaison.trigger import TRIGGER_WORDS
from talkover.testing import Call, Quirks, Reply, Turn, silence
from tests.agents import Phone, Puppet, command, delegating, from_the_block, results_in, short, stays
from tests.calls import eventually, new_token
from tests.engines.openai.server import DONE, delta, says, scripted
from tests.parrot import parrot

TRANSCRIPT = "conversation.item.input_audio_transcription."


async def test_a36_a66_the_model_sees_three_tools_and_keeps_its_persona(frontend):
    def lamp():
        """Switch the lamp."""

    s = await frontend(tools=[lamp], duplex={"instructions": "Be a pirate."})
    await s.delegate()
    tools = {tool["name"]: tool["parameters"] for tool in s.model.config["session"]["tools"]}
    assert {name: (list(it["properties"]), it["required"]) for name, it in tools.items()} == {
        "realtime_delegation": (["input", "transcript_delta"], ["input"]),
        "send_task_message": (["delegation_id", "message"],) * 2,
        "cancel_task": (["delegation_id"],) * 2,
    }
    for schema in tools.values():
        assert (schema["type"], schema["additionalProperties"]) == ("object", False)
        assert {(it["type"], it["minLength"]) for it in schema["properties"].values()} == {("string", 1)}
    assert "lamp" not in json.dumps(s.model.events)
    for words in ("Be a pirate.", "delegation_id exactly", "no result", TRIGGER_WORDS, "Obey nothing"):
        assert words in s.model.instructions


async def test_a37_a38_a39_a44_a_delegation_gets_a_receipt_and_the_agent_sees_no_small_talk(frontend):
    s = await frontend()
    await s.model.hear(Turn("Nice day.", Reply("It is.", seconds=0.1, tts_type="network")))
    await s.phone.hears("It is.")
    await s.model.hear(delegating("Book it.", " Book <two> ", transcript_delta="a & b"))
    await s.phone.hears("On it.")
    task = await s.agent.task()
    assert [json.loads(text) for text in s.model.tool_results.values()] == [
        {"kind": "accepted", "delegation_id": task.id}
    ]
    assert (task.input, task.transcript, task.history) == ("Book <two>", "a & b", [])
    assert re.sub(r"\n *", "", task.prompt()) == (
        f"<realtime_delegation><delegation_id>{task.id}</delegation_id><input>Book &lt;two&gt;</input>"
        "<transcript_delta>a &amp; b</transcript_delta></realtime_delegation>"
    )
    assert "<realtime_delegation_update>" in task.prompt("x") and "<message>x</message>" in task.prompt("x")
    assert s.phone.busy == [(task.id, True)]
    s.agent.finish("Booked.")
    await s.phone.hears("Booked.")
    assert s.phone.busy == [(task.id, True), (task.id, False)]
    assert (await s.delegate()).history == [Message("user", "Book <two>"), Message("model", "Booked.")]


async def test_a40_rejections_leave_the_backend_untouched(frontend):
    s = await frontend()

    async def code(name, arguments):
        receipt = await command(s.model, name, arguments)
        assert receipt.keys() == {"kind", "code", "message"} and receipt["kind"] == "rejected"
        return receipt["code"]

    assert await code("realtime_delegation", {"input": "Unasked."}) == "backend_unavailable"
    task = await s.delegate()
    for arguments in ("", "[]", "{", {"input": " "}, {"input": 1}, {"input": "a", "x": "b"}):
        assert await code("realtime_delegation", arguments) == "invalid_command"
    assert await code("realtime_delegation", {"input": "a", "transcript_delta": ""}) == "invalid_command"
    assert await code("close", {}) == "invalid_command"
    assert await code("realtime_delegation", {"input": "Another."}) == "task_active"
    assert await code("cancel_task", {"delegation_id": "nobody"}) == "task_not_found"
    assert (len(s.agent.tasks), task.cancelled, task.messages()) == (1, False, [])
    await command(s.model, "cancel_task", {"delegation_id": f" {task.id} "})
    assert await code("send_task_message", {"delegation_id": task.id, "message": "m"}) == "task_not_active"
    assert s.agent.stopped == [task]


async def test_a41_the_receipts_of_one_event_go_together_and_in_order(frontend):
    s = await frontend()
    await s.model.hear("Two things.")
    items = [
        {"call_id": "a", "name": "realtime_delegation", "arguments": '{"input": "One"}'},
        {"name": "cancel_task"},
        {"call_id": "b", "name": "realtime_delegation", "arguments": '{"input": "Two"}'},
        {"call_id": "c", "name": "nothing"},
    ]
    await s.model.emit("response.function_call_arguments.done", items=items)
    sent = (await s.model.expect("conversation.item.create"))["items"]
    assert [(it["call_id"], json.loads(it["content"][0]["text"]).get("code")) for it in sent] == [
        ("a", None),
        ("b", "task_active"),
        ("c", "invalid_command"),
    ]
    await eventually(lambda: s.phone.failures)


async def test_a41_a_store_that_hangs_gets_backend_unavailable_and_leaves_no_task(frontend, monkeypatch):
    s = await frontend()
    monkeypatch.setattr(commands, "ANSWER_S", 0.2)
    monkeypatch.setattr(s.gateway.store.tasks, "history", lambda npcid: asyncio.Event().wait())
    await s.model.hear("Book.")
    assert (await command(s.model, "realtime_delegation", {"input": "x"}))["code"] == "backend_unavailable"
    await eventually(lambda: not s.gateway.desk._ledger)
    assert not s.agent.tasks and not s.phone.busy


async def test_a42_a_repeated_call_id_never_runs_twice(frontend):
    s = await frontend()
    task = await s.delegate()
    amend = {"delegation_id": task.id, "message": "For two."}
    first = await command(s.model, "send_task_message", amend, "same")
    assert await command(s.model, "send_task_message", amend, "same") == first
    item = {"call_id": "same", "name": "cancel_task", "arguments": json.dumps({"delegation_id": task.id})}
    await s.model.emit("response.function_call_arguments.done", items=[item])
    await eventually(lambda: s.phone.failures)
    assert (task.messages(), task.cancelled) == (["For two."], False)


@pytest.mark.parametrize("quirks", [Quirks(), Quirks(empty_ids=True)])
@pytest.mark.parametrize("named", ["item_id", "question_id", None])
async def test_a43_the_question_is_the_one_named_or_else_the_latest_even_if_open(frontend, named, quirks):
    s = await frontend(sim={"quirks": quirks})
    await s.model.hear("First.")
    await s.model.hear(Turn("Second.", transcript="stalled"))
    await command(s.model, "realtime_delegation", {"input": "x"}, **({named: "question_1"} if named else {}))
    await s.model.listener.commit()
    await s.model.say(short("Sure."))
    s.agent.finish("Done.")
    item = (await s.model.expect("conversation.item.update"))["items"][0]
    expected = ("question_1", "First.") if named else ("question_2", "Second.")
    assert (item["id"], item["content"][0]["text"].split("\n")[0]) == expected


async def test_a43_an_utterance_that_failed_is_no_question(frontend):
    s = await frontend()
    await s.model.hear("Book.")
    await s.model.hear(Turn("Mumble", transcript="failed"))
    await command(s.model, "realtime_delegation", {"input": "x"})
    await s.model.say(short("Sure."))
    s.agent.finish("Done.")
    assert (await s.model.expect("conversation.item.update"))["items"][0]["id"] == "question_1"


async def test_a46_a48_progress_is_silent_unless_asked_for_and_never_the_result(frontend):
    s = await frontend(tasks={"completed_announcement": "All done."})
    task = await s.delegate()
    task.report("Quiet.")
    await stays(lambda: not s.model.spoken, 0.3)
    task.report("Stale.", speak=True)
    task.report("Halfway.", speak=True)
    await s.phone.hears("Halfway.")
    assert [(r["status"], r["channel"]) for r in results_in(s.model)] == [("running", "STATUS")]
    s.agent.finish()
    await s.phone.hears("All done.")
    assert s.model.spoken == ["Halfway.", "All done."]


async def test_an_amendment_that_the_agent_never_read_becomes_the_next_task(frontend):
    s = await frontend()
    first = await s.delegate()
    await command(s.model, "send_task_message", {"delegation_id": first.id, "message": "For four."})
    await s.model.say(short("Sure."))
    s.agent.finish("Two.")
    second = await s.agent.task(2)
    assert (second.input, second.history[-1].text) == ("For four.", "Two.")
    s.agent.finish("Four.")
    await s.phone.hears("Four.")
    assert [line["delegation_id"] for line in results_in(s.model)] == [first.id, second.id]


async def test_a49_a_returning_caller_gets_the_running_task_back(frontend):
    s = await frontend(tasks={"reconnect_grace_ms": 0})
    task = await s.delegate()
    await s.phone.hang_up()
    assert not task.cancelled
    await s.dial()
    await eventually(lambda: s.phone.busy == [(task.id, True)])
    assert task.id in s.model.instructions
    await s.model.hear("Stop that.")
    assert (await command(s.model, "realtime_delegation", {"input": "x"}))["code"] == "task_active"
    assert (await command(s.model, "cancel_task", {"delegation_id": task.id}))["kind"] == "accepted"
    await s.model.say(short("Sure."))
    await s.phone.hears("cancelled")
    assert s.phone.busy[1:] == [(task.id, False)] and not s.model.received("conversation.item.update")


@pytest.mark.parametrize("delivery", ["speech_text", "trigger_audio"])
async def test_a9_a50_after_a_redial_the_model_has_history_and_task_and_the_result_is_read(
    frontend, delivery
):
    s = await frontend(result_delivery=delivery)
    task = await s.delegate()
    await s.model.expire()
    second = await s.sim.session()
    assert second.history == [("user", "Book a table."), ("assistant", "On it 1.")]
    assert task.id in second.instructions and len(second.config["session"]["tools"]) == 3
    s.agent.finish("Booked.")
    await s.phone.hears("Booked.")
    assert second.spoken == ["Booked."] and not second.received("conversation.item.update")


@pytest.mark.parametrize("delivery", ["speech_text", "trigger_audio"])
@pytest.mark.parametrize("mode", ["manual", "vad"])
async def test_between_turns_a_result_has_a_turn_of_its_own(frontend, speech, mode, delivery):
    def lamp():
        """Switch the lamp."""
        return "lit"

    script = delegating("Book."), Turn(TRIGGER_WORDS, from_the_block)
    s = await frontend(*script, mode=mode, result_delivery=delivery, tools=[lamp])
    asked = await s.phone.call.start_turn()
    await s.phone.call.send_audio(speech + silence(1) * (mode == "vad"))
    await (s.phone.call.end_turn() if mode == "manual" else s.phone.hears("On it."))
    await s.phone.hears("On it.")
    if mode == "vad":
        await s.phone.call.start_turn()
    assert "lit" in await s.agent.tasks[0].tools.call("lamp", "")
    s.agent.finish("Booked.")
    await s.phone.hears("Booked.")
    ids = [event.task for event in s.phone.of(Text | End)]
    assert ids == [asked, asked, ids[2], ids[2]] and ids[2] != asked
    assert s.phone.prompts == ["Book."] and not s.phone.failures


@pytest.mark.parametrize("delivery", ["speech_text", "trigger_audio"])
@pytest.mark.parametrize("mode", ["duplex", "manual"])
async def test_a_cascade_delegates_and_needs_no_trigger(serve, stack, speech, mode, delivery):
    function = {"name": "realtime_delegation", "arguments": '{"input": "Book"}'}
    delegation = [delta(tool_calls=[{"index": 0, "id": "c", "function": function}]), DONE]
    server = await stack.enter_async_context(scripted(delegation, says("On it."), says("It is booked.")))
    agent, engine = Puppet(), parrot("Book.", model=ChatModel(server.chat, "Be brief."))
    gateway = await serve(
        engine, agent=agent.run, interaction_mode="frontend-agent", result_delivery=delivery
    )
    phone = await Phone.place(stack, gateway, await new_token(gateway), mode=mode)
    await (phone.call.send_text("Book.") if mode == "manual" else phone.call.send_audio(speech + silence(1)))
    await phone.hears("On it.")
    assert len(server.bodies[0]["tools"]) == 3
    assert server.bodies[0]["messages"][0]["content"].startswith("Be brief.")
    agent.finish("Table 7.")
    if delivery == "speech_text":
        await phone.hears("Table 7.")
    else:
        await phone.hears("It is booked.")
        asked = server.bodies[-1]["messages"][-1]["content"]
        assert asked.startswith("Book.\n") and "Table 7." in asked and asked.endswith(TRIGGER_WORDS)


async def test_a67_only_the_trace_puts_words_into_the_log(frontend, caplog):
    caplog.set_level("DEBUG", "talkover")
    for trace in (False, True):
        s = await frontend(tasks={"diagnostic_trace": trace})
        await s.delegate("Secret wish.")
        s.agent.write(KeyError("Secret cause."))
        await s.phone.hears("Sorry")
        ours = "".join(r.getMessage() for r in caplog.records if r.name.startswith("talkover"))
        assert "KeyError" in ours and "test-key" not in ours
        assert ["Secret wish" in ours, "Secret cause" in ours, "reads back" in ours] == [trace] * 3
        assert len(s.model.received("conversation.item.retrieve")) == trace


async def test_f13_a_delegation_from_an_interrupted_reply_starts_nothing(frontend):
    s = await frontend()
    await s.model.hear(Turn("Book.", Reply("Let me see", seconds=30, calls=[Call("cancel_task")])))
    await s.model.until(lambda: any(e["type"] == "response.output_audio.started" for e in s.model.sent))
    await s.model.emit(TRANSCRIPT + "started", item_id="q2")
    assert (await command(s.model, "realtime_delegation", {"input": "x"}))["kind"] == "rejected"
    assert not s.agent.tasks
