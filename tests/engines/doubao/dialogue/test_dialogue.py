"""S23 and S24: what only Dialogue does. The rest is in `engines/realtime/test_contract.py`."""

import asyncio
import time
from dataclasses import replace
from itertools import pairwise

import pytest

from talkover.client import Prompt
from talkover.engines.realtime import conversation, gate
from talkover.errors import InputError
from talkover.stream import INTERRUPTED
from talkover.testing import DialogueSimulator, Failure, Reply, SpeechQuirks, Turn, silence
from tests.calls import eventually, level, seconds_at, texts_of, until
from tests.library import (
    QUICK,
    VOICE,
    audio,
    bos,
    ends_speech,
    eos,
    errors,
    heard,
    is_speech,
    said,
    samples_at,
    text,
    utterance,
)

HELLO = Turn("Hello.", Reply("Hi there.", audio=level(3000, 0.3)))
LONG = Turn("One.", Reply("An old reply.", audio=level(1000, 60)))
SLOW = {"timing": replace(QUICK, speed=10)}


def arrivals(session):
    """The client's events since the session began, with each run of audio as one."""
    names = [arrival.type for arrival in session.arrivals][2:]
    return [name for last, name in pairwise([None, *names]) if name != last or name != "TaskRequest"]


@pytest.mark.parametrize(
    "quirks", [{"text_ends": "first", "gzip": True}, {"text_ends": "last", "odd_audio": True}]
)
async def test_s28_s31_s32_s45_s48_turns_share_a_session_and_each_has_one_end_asr(begin, quirks):
    call, sim = await begin("dialogue-ptt", HELLO, HELLO, sim={"quirks": SpeechQuirks(**quirks)})
    session = await sim.session()
    for id in "ab":
        call.send(bos(id), audio(id=id, bos=True), audio(b"", id, eos=True), eos(id))
        await call.until(ends_speech)
    chunks = await call.finish()
    assert [(c.label, c.part, c.bos, c.eos) for c in chunks[:3]] == [
        ("transcript", "Hello.", True, False),
        ("transcript", "Hello.", False, True),
        ("assistant", None, True, False),
    ]
    assert (said(chunks), samples_at(chunks, 3000), session.audio) == ("Hi there." * 2, 14_400, VOICE * 2)
    assert arrivals(session)[:5] == ["TaskRequest", "EndASR"] * 2 + ["FinishSession"]


@pytest.mark.parametrize(
    ("chunks", "fault", "end_asrs"),
    [
        ([audio()], "audio while idle", 0),
        ([eos()], "an EOS while idle", 0),
        ([bos(), bos()], "a BOS while capturing", 0),
        ([bos(), audio(id="b")], "during the turn 'a'", 0),
        ([bos(), audio(), eos(), eos()], "an EOS while waiting", 1),
        ([bos(), audio(), eos(), audio()], "audio while waiting", 1),
    ],
)
async def test_s43_s44_s45_an_illegal_step_fails_the_call_and_sends_nothing(begin, chunks, fault, end_asrs):
    call, sim = await begin("dialogue-ptt", sim={"automatic": False})
    session = await sim.session()
    call.send(*chunks)
    with pytest.raises(InputError, match=fault):
        await call.finish()
    await session.wait_closed()
    # The call can fail before SessionStarted reaches it, and then it has no session to finish.
    sim.faults[:] = [each for each in sim.faults if end_asrs or each.kind != "no-close"]
    assert (len(session.received("EndASR")), session.audio) == (end_asrs, VOICE * end_asrs)


async def test_an_empty_turn_ends_with_a_blank_transcript(begin):
    call, _ = await begin("dialogue-ptt", HELLO)
    call.send(bos(), eos())
    await call.until(lambda chunk: chunk.eos)
    call.send(*utterance("b"))
    assert heard(await call.finish()) == ["", "Hello."]


@pytest.mark.parametrize("wait", [True, False], ids=["responding", "waiting"])
async def test_s46_the_provider_sees_the_interrupt_before_the_next_turn(begin, wait):
    call, sim = await begin("dialogue-ptt", LONG, HELLO, sim=SLOW)
    session = await sim.session()
    call.send(*utterance())
    if wait:
        await call.until(is_speech)
    else:
        session.stall()
    call.send(*utterance("b"))
    await eventually(lambda: call.taken >= 5)
    await session.resume()
    chunks = await call.finish()
    assert arrivals(session)[:5] == ["TaskRequest", "EndASR", "ClientInterrupt", "TaskRequest", "EndASR"]
    second = [chunk for chunk in chunks if chunk.input_id == "b"]
    assert (heard(second), said(second), samples_at(second, 1000)) == (["Hello."], "Hi there.", 0)


async def early_reply(begin, reply):
    """A turn that the service recognises and answers while its input is still open."""
    call, sim = await begin("dialogue-ptt", HELLO, sim={"timing": replace(QUICK, speed=1e6)})
    call.send(bos(), audio(silence(0.02)))
    session = await sim.session()
    await session.until(lambda: session.audio)
    await session.hear(Turn("Early.", reply))
    return call, session


async def test_s47_output_waits_for_the_eos_even_after_asr_ended(begin):
    call, session = await early_reply(begin, HELLO.reply)
    await session.until(lambda: any(event["type"] == "TTSEnded" for event in session.sent))
    await asyncio.sleep(0.05)
    assert not call.unread()
    call.send(eos())
    chunks = await call.finish()
    assert (heard(chunks), said(chunks), samples_at(chunks, 3000)) == (["Early."], "Hi there.", 7200)


async def test_s49_too_much_held_speech_discards_the_turn_and_not_the_call(begin, monkeypatch):
    monkeypatch.setattr(gate, "MAX_HELD_S", 1)
    call, _ = await early_reply(begin, Reply("Long.", audio=level(1000, 1.01)))
    error = await call.until(lambda chunk: True)
    assert (error.stream_id, error.label, error.eos, error.part) == ("a", "assistant", True, None)
    call.send(audio(), eos(), *utterance("b"))
    chunks = await call.finish()
    assert (heard(chunks), said(chunks), errors(chunks)) == (["Hello."], "Hi there.", [error])


@pytest.mark.parametrize("by", ["frame", "session", "dialog", "drop"])
async def test_s33_s35_s36_s38_a_loss_voids_the_turn_and_the_next_one_works(begin, by):
    call, sim = await begin("dialogue-ptt", Turn("Void."), HELLO, dialog_id="mine")
    call.send(bos(), audio())
    first = await sim.session()
    await first.until(lambda: len(first.audio) == len(VOICE))
    await first.fail(Failure.BAD_VOICE, by=by)
    error = await call.until(lambda chunk: True)
    assert error.error and error.error_code == (None if by == "drop" else "55000001")
    call.send(audio(level(500, 0.1)), eos(), bos("b"), audio(id="b"), eos("b"))
    chunks = await call.finish()
    second = await sim.session()
    assert (heard(chunks), errors(chunks), second.audio) == (["Hello."], [error], VOICE)
    assert (first.dialog_id, second.dialog_id, first.received("EndASR")) == ("mine", "mine", [])


async def test_s33_s34_s37_f20_alone_it_never_gives_up_and_input_waits(begin, monkeypatch):
    monkeypatch.setattr(conversation, "PERSISTENT_BACKOFF_S", (0.01, 0.04))
    call, sim = await begin("dialogue", sim={"automatic": False})
    (await sim.session()).drop()
    sim.refuse_next(*[401] * 8)
    await call.until(lambda chunk: chunk.error)
    began, pieces = time.monotonic(), [level(n, 0.5, 16_000) for n in range(20)]
    call.send(*map(audio, pieces))
    for _ in range(7):
        assert (await call.until(lambda chunk: True)).error_code == "401"
    assert time.monotonic() - began > 0.15 and (call.taken == 1 or len(sim.sessions) == 2)
    await call.finish()
    assert (await sim.session()).audio == b"".join(pieces)


async def test_s37_a_provider_that_stops_reading_holds_the_source_back(begin):
    call, sim = await begin("dialogue", sim={"automatic": False}, paced=True)
    call.send(*[audio(silence(1))] * 100)
    session = await sim.session()
    await session.until(lambda: len(session.audio) > 8000)
    assert call.taken <= len(session.audio) / 32_000 + 5


async def test_s40_the_end_of_input_stops_the_reconnecting(begin):
    call, sim = await begin("dialogue")
    session = await sim.session()
    sim.refuse_next(*[503] * 100)
    session.drop()
    await call.until(lambda chunk: chunk.error_code == "503")
    await call.finish()
    assert len(sim.sessions) == 1


async def test_s29_s39_realtime_sends_the_audio_and_nothing_else(begin):
    call, sim = await begin("dialogue", HELLO, HELLO)
    spoken = VOICE + silence(0.14)
    for id in "ab":
        call.send(*utterance(id))
        await call.until(ends_speech)
    call.send(audio(bytes(10)))
    await asyncio.sleep(0.35)
    await call.finish()
    [session] = sim.sessions
    assert (session.mode, session.audio) == ("keep_alive", spoken * 2 + bytes(10))
    assert arrivals(session)[:2] == ["TaskRequest", "FinishSession"]


async def test_s42_a_repeated_asr_info_does_not_cut_the_answer_to_it(begin):
    call, sim = await begin(
        "dialogue", LONG, LONG, sim=SLOW | {"quirks": SpeechQuirks(repeat_speech_start=True)}
    )
    for id in "ab":
        call.send(*utterance(id))
        await call.until(lambda chunk, id=id: is_speech(chunk) and chunk.input_id == id)
    await sim.sessions[0].emit("ASRInfo", {"question_id": "question_2"})
    await sim.sessions[0].emit("ChatResponse", {"content": "Still here.", "reply_id": "reply_2"})
    await call.until(lambda chunk: chunk.part == "Still here.")
    assert [(chunk.error, chunk.input_id) for chunk in errors(call.chunks)] == [(INTERRUPTED, "a")]


async def test_s30_s41_each_text_is_one_query_and_audio_is_refused(begin, library):
    call, sim = await begin("dialogue-text", Turn("", "One."), Turn("", "Two."))
    call.send(text("First?"), text(" "), text("Second?"))
    assert said(await call.finish()) == "One.Two."
    assert [words for role, words in sim.sessions[0].history if role == "user"] == ["First?", "Second?"]
    call, _ = await begin("dialogue-text")
    call.send(audio())
    with pytest.raises(InputError, match="no audio"):
        await call.finish()


@pytest.mark.parametrize(("mode", "input_mod"), [("manual", "push_to_talk"), ("duplex", "keep_alive")])
async def test_it_is_a_gateway_engine(stack, serve, place, monkeypatch, mode, input_mod):
    monkeypatch.setenv("DOUBAO_API_KEY", "test-key")
    sim = await stack.enter_async_context(DialogueSimulator([HELLO, HELLO], timing=QUICK))
    call = await place(await serve(engine="doubao-dialogue", engine_url=sim.url), mode=mode)
    for _ in range(2):
        await call.send_audio(VOICE + silence(0.14))
        if mode == "manual":
            await call.end_turn()
        events = await until(call)
        assert (texts_of(events, Prompt), texts_of(events)) == (["Hello."], ["Hi there."])
        assert abs(seconds_at(events, 3000) - 0.3) < 0.02
    assert [session.mode for session in sim.sessions] == [input_mod]
