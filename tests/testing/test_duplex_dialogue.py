"""How the simulator behaves as the service."""

import base64
import io
import json
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from talkover.testing import Call, DuplexSimulator, Quirks, Reply, Timing, Turn, silence, tone
from tests.testing.client import AUDIO, TEXT, TRANSCRIPT, UNPACED, audio_of, call, create, item, of, simulator

VOICE = tone(1, 24_000, 300)
LONG = Reply("A long story.", seconds=120)
CALLS = "response.function_call_arguments.done"


async def one_turn(turn, setup=None, **options):
    async with simulator(turn, **options) as sim, call(sim, setup) as client:
        await client.speak()
        return await client.reply()


async def test_a_turn_has_the_live_shapes():
    events = await one_turn(Turn("What time is it?", Reply("It is noon, or so.", audio=VOICE)))
    types = [event["type"] for event in events]
    order = [
        TRANSCRIPT + "started",
        TRANSCRIPT + "completed",
        TEXT + "delta",
        AUDIO + "started",
        AUDIO + "delta",
    ]
    assert sorted(order, key=types.index) == order
    assert [event["delta"] for event in of(events, TRANSCRIPT + "delta")][:3] == [
        "Wh~",
        "What t",
        "What tim~",
    ]
    [final] = of(events, TRANSCRIPT + "completed")
    assert final["text"] == "What time is it?"
    assert of(events, AUDIO + "started")[0]["question_id"] == final["item_id"]
    assert "".join(event["delta"] for event in of(events, TEXT + "delta")) == "It is noon, or so."
    assert audio_of(events) == VOICE
    deltas = of(events, AUDIO + "delta")
    assert not any("response_id" in delta for delta in deltas)
    assert all(1920 <= len(base64.b64decode(delta["delta"])) <= 19200 for delta in deltas[:-1])
    assert len({list(event).index("type") for event in events}) > 2


async def test_the_documented_shapes():
    events = await one_turn(Turn("Hello", "Hi"), quirks=Quirks.documented())
    assert all(next(iter(event)) == "type" for event in events)
    assert events[0]["item_id"] == of(events, AUDIO + "started")[0]["response_id"] == ""
    assert of(events, TRANSCRIPT + "completed")[0]["transcript"] == "Hello"
    assert of(events, AUDIO + "delta")[0]["response_id"] == of(events, AUDIO + "done")[0]["response_id"] != ""


async def test_awkward_deltas():
    quirks = Quirks(odd_deltas=True, repeat_started=True, text_ids=False)
    events = await one_turn(Turn("Hello", Reply("Hi", audio=VOICE)), quirks=quirks)
    assert len(base64.b64decode(of(events, AUDIO + "delta")[0]["delta"])) % 2
    assert audio_of(events) == VOICE
    assert len(of(events, AUDIO + "started")) == 2
    assert "response_id" not in of(events, TEXT + "delta")[0]


async def test_the_seed_decides_everything():
    runs = [json.dumps(await one_turn(Turn("Hello", "Hi there"), seed=seed)) for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


async def test_output_formats():
    turn = Turn("Hello", Reply("Hi", audio=VOICE))
    floats = np.frombuffer(audio_of(await one_turn(turn, create("pcm"))), "<f4")
    assert (floats * 32768).astype("<i2").tobytes() == VOICE
    assert audio_of(await one_turn(turn, create("pcm"), quirks=Quirks(pcm_is_float=False))) == VOICE
    info = soundfile.info(io.BytesIO(audio_of(await one_turn(turn, create(None)))))
    assert (info.subtype, info.duration) == ("OPUS", 1)


async def test_by_default_turns_are_numbered_and_the_bill_comes_late():
    async with DuplexSimulator(limits=UNPACED, timing=Timing(usage=(40, 50))) as sim, call(sim) as client:
        await client.speak()
        events = await client.reply()
        assert of(events, TEXT + "done")[0]["text"] == "This is reply 1."
        assert audio_of(events).startswith(silence(0.4, 24_000) + tone(0.1, 24_000))
        assert not of(events + await client.drain(), "response.done")
        sim.clock.advance(50)
        assert (await client.next("response.done"))["response"]["usage"]["total_tokens"] == 900


async def test_silence_clicks_and_a_bare_commit_start_nothing():
    async with simulator() as sim, call(sim) as client:
        await client.stream(silence(0.2) + tone(0.04) + silence(1))
        await client.send("input_audio_buffer.commit")
        assert [event["type"] for event in await client.drain()] == ["input_audio_buffer.committed"]


async def test_a_commit_ends_the_turn():
    async with simulator(Turn("Hello")) as sim, call(sim) as client:
        await client.stream(tone(0.2) + silence(0.1) + tone(0.2))
        assert len(of(await client.drain(), TRANSCRIPT + "started")) == 1
        await client.send("input_audio_buffer.commit")
        assert of(await client.drain(), TRANSCRIPT + "completed")


@pytest.mark.parametrize(
    ("transcript", "by_itself", "on_commit"),
    [
        ("failed", ["started", "failed"], []),
        ("stalled", ["started"], ["completed"]),
        ("lost", ["started"], []),
        ("missed", [], []),
    ],
)
async def test_transcripts_that_go_wrong(transcript, by_itself, on_commit):
    def stages(events):
        return [e["type"].removeprefix(TRANSCRIPT) for e in events if e["type"].startswith(TRANSCRIPT)]

    async with simulator(Turn("", transcript=transcript), Turn("")) as sim, call(sim) as client:
        await client.speak()
        assert stages(await client.drain()) == by_itself
        await client.send("input_audio_buffer.commit")
        assert stages(await client.drain()) == on_commit
        await client.speak()
        assert stages(await client.drain()) == ["started", "completed"]


async def test_barge_in_stops_the_reply_with_a_bare_done():
    async with (
        simulator(Turn("Go on", LONG), Turn("Stop", Reply("OK", audio=VOICE))) as sim,
        call(sim) as client,
    ):
        await client.speak()
        await client.until(AUDIO + "delta")
        await client.speak()
        *_, done, _ = cut = await client.until(TRANSCRIPT + "started")
        assert done.keys() == {"type", "event_id"} and done["type"] == "response.done"
        assert not of(cut, AUDIO + "done")
        assert audio_of(await client.reply()) == VOICE


async def test_stale_audio_follows_a_cancel():
    timing = replace(Timing.quick(), stale=30)
    async with simulator(Turn("Go on", LONG), timing=timing) as sim, call(sim) as client:
        await client.send("response.cancel")
        assert await client.drain() == []
        await client.speak()
        await client.until(AUDIO + "delta")
        await client.send("response.cancel")
        assert "response_id" not in await client.next("response.canceled")
        await client.until(AUDIO + "delta")
        sim.clock.advance(30)
        await client.drain()
        sim.clock.advance(1)
        assert await client.drain() == await client.drain() == []


async def test_committed_text_cuts_in_with_audio_only():
    quirks = Quirks(changing_ids=True)
    async with simulator(Turn("Go on", LONG), quirks=quirks) as sim, call(sim) as client:
        await client.speak()
        await client.until(AUDIO + "delta")
        await client.send("speech_text_buffer.append", text="Good ")
        await client.send("speech_text_buffer.commit", text="day.")
        *before, started = await client.until(AUDIO + "started")
        *deltas, done = await client.until(AUDIO + "done")
        assert not of(before, AUDIO + "done") and not of(before, "response.done")
        assert started["tts_type"] == "chat_tts_text" and started["response_id"] != done["response_id"]
        assert {event["type"] for event in deltas} == {AUDIO + "delta"}
        assert sim.sessions[0].spoken == ["Good day."]


@pytest.mark.parametrize("event", ["speech_text_buffer.commit", "response.cancel"])
async def test_an_open_transcript_starts_again(event):
    async with (
        simulator(Turn("Hello"), quirks=Quirks(cancel_splits_transcript=True)) as sim,
        call(sim) as client,
    ):
        await client.stream(tone(0.2))
        await client.send(event, text="Ahem.")
        await client.speak()
        events = await client.until(TRANSCRIPT + "completed")
        first, second = of(events, TRANSCRIPT + "started")
        assert first["item_id"] != second["item_id"] == events[-1]["item_id"]


@pytest.mark.parametrize("goes_on", [True, False])
async def test_the_model_waits_for_its_tool_results(goes_on):
    calls = [Call("add", {"a": 1}), Call("broken", "{", id="mine")]
    reply = Reply("Wait.", calls=calls, then=lambda session: " ".join(session.tool_results.values()))
    quirks = Quirks(reply_after_tools=goes_on)
    async with simulator(Turn("Add", reply), quirks=quirks) as sim, call(sim) as client:
        await client.speak()
        events = await client.until(CALLS)
        items = events[-1]["items"]
        assert [(i["name"], i["arguments"]) for i in items] == [("add", '{"a": 1}'), ("broken", "{")]
        assert not of(events + await client.drain(), TEXT + "done")
        results = [
            item("one", role="tool", call_id=items[0]["call_id"]),
            item("two", role="tool", call_id="mine"),
        ]
        await client.send("conversation.item.create", items=results)
        assert (await client.next(TEXT + "done"))["text"] == "Wait."
        if goes_on:
            assert (await client.next(TEXT + "done"))["text"] == "one two"
        else:
            assert await client.drain() == []


@pytest.mark.parametrize("enabled", [True, False])
async def test_exit_intent_must_be_enabled(enabled):
    setup = create(dialog={"extra": {"enable_user_query_exit": enabled}})
    events = await one_turn(Turn("Bye", Reply("Bye", exit=True)), setup)
    assert of(events, AUDIO + "done")[0].get("status_code") == ("20000002" if enabled else None)


async def test_a_bad_voice_can_be_silent():
    events = await one_turn(Turn("Hello", "Hi"), quirks=Quirks(bad_voice="silent"))
    assert of(events, AUDIO + "started") and not audio_of(events)


async def test_history_is_restored_by_context_or_id():
    context = [{"role": "user", "text": "I am Q"}, {"role": "assistant", "text": "Noted"}]
    async with simulator(Turn("Who?", lambda session: session.history[0][1])) as sim:
        async with call(sim, create(dialog={"dialog_context": context})) as client:
            await client.speak()
            await client.reply()
        async with call(sim, create(id=client.created["session"]["id"])), call(sim):
            pass
    _, resumed, fresh = sim.sessions
    assert resumed.history == [
        ("user", "I am Q"),
        ("assistant", "Noted"),
        ("user", "Who?"),
        ("assistant", "I am Q"),
    ]
    assert fresh.history == []


async def test_resuming_in_an_update():
    async with (
        simulator(quirks=Quirks(resume_in="session.update")) as sim,
        call(sim, create(id="old")) as client,
    ):
        assert client.created["session"]["id"] != "old"
        await client.send("session.update", session={"id": "old"})
        assert (await client.next("session.updated"))["session"]["id"] == "old"


async def test_new_instructions_miss_the_first_turn():
    turn = Turn("Hello", lambda session: session.instructions)
    async with simulator(turn, turn) as sim, call(sim, create(instructions="old")) as client:
        await client.send("session.update", session={"instructions": "new"})
        for expected in ("old", "new"):
            await client.speak()
            assert of(await client.reply(), TEXT + "done")[0]["text"] == expected


@pytest.mark.parametrize("reach", [True, False])
async def test_items_are_created_updated_retrieved_and_deleted(reach):
    quirks = Quirks(created_items_reach_model=reach, updated_items_reach_model=reach, echo_event_id=True)
    async with simulator(quirks=quirks) as sim, call(sim) as client:
        pair = [item("Q", id="u", role="user"), item("A", id="a", role="assistant")]
        await client.send("conversation.item.create", items=pair, event_id="mine")
        assert (await client.next("conversation.item.added"))["event_id"] == "mine"
        await client.send("conversation.item.update", items=[item("Q2", id="u")])
        await client.next("conversation.item.updated")
        assert sim.sessions[0].history == ([("user", "Q2"), ("assistant", "A")] if reach else [])
        await client.send("conversation.item.retrieve", items=[{"id": "u"}])
        [found] = (await client.next("conversation.item.retrieved"))["items"]
        assert found["content"][0]["text"] == "Q2"
        for _ in range(2):
            await client.send("conversation.item.delete", items=[{"id": "a"}])
        assert [i["id"] for i in (await client.next("conversation.item.deleted"))["items"]] == ["u", "a"]
        assert (await client.next("conversation.item.deleted"))["status_code"] == 40000010
