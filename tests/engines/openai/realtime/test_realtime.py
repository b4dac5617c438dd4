"""What only OpenAI Realtime does. The rest is in `engines/realtime/test_contract.py`."""

import asyncio

import pytest

from talkover.client import Prompt
from talkover.engines.realtime import conversation
from talkover.speech import Toolkit
from talkover.testing import Call, OpenAIQuirks, OpenAISimulator, Reply, Turn, silence
from tests.calls import eventually, level, seconds_at, texts_of, until, until_true
from tests.library import QUICK, VOICE, errors, heard, is_speech, said, text, utterance

HELLO = Turn("Hello.", Reply("Hi there.", audio=level(3000, 0.3)))
SENTENCE = VOICE + silence(0.14)


@pytest.fixture
def gateway(stack, serve, place, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    monkeypatch.setattr(conversation, "BACKOFF_S", 0.01)

    async def start(*script, mode="duplex", sim=None, **settings):
        simulator = await stack.enter_async_context(
            OpenAISimulator(script, **{"timing": QUICK} | (sim or {}))
        )
        served = await serve(engine="openai-realtime", engine_url=simulator.url, **settings)
        return await place(served, mode=mode), simulator

    return start


def cuts(session):
    return [event["audio_end_ms"] for event in session.received("conversation.item.truncate")]


@pytest.mark.parametrize("kind", ["duplex", "openai"])
async def test_s9_a_function_result_goes_back_and_the_model_carries_on(begin, kind):
    async def add(a: int, b: int) -> int:
        """Add two numbers."""
        await asyncio.sleep(0.05)
        return a + b

    asks = Reply(calls=[Call("add", {"a": 2, "b": 3}, "c1")], then="Five.")
    call, sim = await begin(kind, Turn("Two and three?", asks), tools=Toolkit.of(add))
    call.send(*utterance())
    chunks = await call.finish()
    assert (said(chunks), errors(chunks), sim.sessions[0].tool_results) == ("Five.", [], {"c1": "5"})


@pytest.mark.parametrize("quirk", ["beta_names", "late_transcript", "odd_audio"])
async def test_the_ways_of_compatible_services(begin, quirk):
    call, _ = await begin("openai", HELLO, sim={"quirks": OpenAIQuirks(**{quirk: True})})
    call.send(*utterance())
    chunks = await call.finish()
    assert (heard(chunks), said(chunks), errors(chunks)) == (["Hello."], "Hi there.", [])


async def test_text_is_answered(begin):
    call, sim = await begin("openai", HELLO)
    call.send(text("Anyone?"))
    assert said(await call.finish()) == "Hi there."
    assert sim.sessions[0].history == [("user", "Anyone?"), ("assistant", "Hi there.")]


async def test_the_library_truncates_to_what_the_consumer_read(begin):
    call, sim = await begin("openai", Turn("One.", Reply("Long.", seconds=20)), HELLO)
    call.send(*utterance())
    read = await call.until(is_speech)
    await asyncio.sleep(len(read.part) / 48_000)
    call.send(*utterance("b"))
    await eventually(lambda: cuts(sim.sessions[0]))
    assert abs(cuts(sim.sessions[0])[0] - len(read.part) / 48) <= 2


@pytest.mark.parametrize("rejected", [False, True])
async def test_f11_the_gateway_truncates_to_what_was_played(gateway, rejected):
    long = Turn("One.", Reply("A long reply.", audio=level(1000, 30)))
    call, sim = await gateway(long, HELLO, sim={"quirks": OpenAIQuirks(reject_truncate=rejected)})
    await call.send_audio(SENTENCE)
    events = await until_true(call, lambda events: seconds_at(events, 1000) > 0.2)
    await call.send_audio(SENTENCE)
    events += await until_true(call, lambda events: "Hi there." in texts_of(events))
    [cut] = cuts(sim.sessions[0])
    assert abs(cut - 1000 * seconds_at(events, 1000)) < 10 and len(sim.sessions) == 1


async def test_f11_a_reply_that_was_all_played_or_had_no_audio_is_not_truncated(gateway):
    call, sim = await gateway(HELLO, Turn("Two."), HELLO)
    await call.send_audio(SENTENCE)
    await until(call)
    [session] = sim.sessions
    await session.emit("response.created", response={"id": "r"})
    await session.emit(
        "response.content_part.added", response_id="r", item_id="empty", part={"type": "audio"}
    )
    await session.hear(Turn("Wait."))
    await session.emit("response.done", response={"id": "r", "status": "cancelled"})
    await session.say("Still here.")
    await until_true(call, lambda events: "Still here." in texts_of(events))
    assert cuts(session) == []


async def test_f18_f21_speech_after_the_provider_hung_up_is_heard_with_the_history(gateway):
    call, sim = await gateway(HELLO, Turn("Again.", "Yes."), mode="manual", sim={"idle": 5})
    await call.send_audio(VOICE)
    await call.end_turn()
    await until(call)
    await asyncio.sleep(0.5)
    sim.clock.advance(20)
    await (await sim.session()).wait_closed()
    await call.send_audio(VOICE)
    await call.end_turn()
    events = await until_true(call, lambda events: "Yes." in texts_of(events))
    assert texts_of(events, Prompt) == ["Again."]
    assert (await sim.session()).history[:2] == [("user", "Hello."), ("assistant", "Hi there.")]


async def test_a_manual_turn_spans_a_tool_call_and_dictated_text_is_recited(gateway):
    asks = Reply("One moment.", seconds=0.1, calls=[Call("missing", {})], then=HELLO.reply)
    call, _ = await gateway(Turn("Hello.", asks), mode="manual")
    await call.send_audio(VOICE)
    await call.end_turn()
    assert texts_of(await until(call)) == ["One moment.", "Hi there."]
    await call.speak("As written.")
    assert texts_of(await until(call)) == ["As written."]


@pytest.mark.parametrize("output", [1, True, "text", {"a": 1}, [1, None]])
async def test_a_response_whose_output_is_no_list_of_items_has_no_calls(gateway, output):
    call, sim = await gateway(HELLO)
    await (await sim.session()).emit("response.done", response={"id": "r", "output": output})
    await call.send_audio(SENTENCE)
    assert texts_of(await until(call)) == ["Hi there."]
