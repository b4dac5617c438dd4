"""Dialogue's push-to-talk table in its later states, and the edges of reconnection."""

import asyncio
import time
from dataclasses import replace

import pytest

from talkover.engines.realtime import conversation
from talkover.errors import InputError
from talkover.testing import Failure, Reply, Turn, silence
from tests.calls import eventually, level
from tests.engines.doubao.dialogue.test_dialogue import HELLO, LONG, SLOW, early_reply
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
    speech_of,
    text,
    utterance,
)


@pytest.mark.parametrize(
    ("state", "chunk", "fault"),
    [
        ("responding", audio(), "audio while responding"),
        ("responding", eos(), "an EOS while responding"),
        ("answered", audio(), "audio while idle"),
        ("answered", eos(), "an EOS while idle"),
        ("discarding", bos("b"), "a BOS while discarding"),
        ("lost while waiting", audio(), "audio while idle"),
        ("lost while responding", audio(), "audio while idle"),
    ],
)
async def test_s38_s43_s44_each_later_state_refuses_what_the_table_says(begin, state, chunk, fault):
    options = SLOW | {"automatic": state != "lost while waiting", "strict": False}
    call, sim = await begin("dialogue-ptt", HELLO if state == "answered" else LONG, sim=options)
    call.send(*utterance()[: 2 if state == "discarding" else 3])
    session = await sim.session()
    await (session.until(lambda: session.audio) if state == "discarding" else session.expect("EndASR"))
    if state == "answered" or state.endswith("responding"):
        await call.until(ends_speech if state == "answered" else is_speech)
    if state == "discarding" or state.startswith("lost"):
        session.drop()
        await call.until(lambda chunk: chunk.error)
    call.send(chunk)
    with pytest.raises(InputError, match=fault):
        await call.finish()
    assert not any(later.audio for later in sim.sessions[1:])


async def test_s47_s48_output_waits_for_asr_ended_even_after_the_eos(begin):
    call, sim = await begin("dialogue-ptt", sim={"automatic": False})
    call.send(bos(), audio(silence(0.02)), eos())
    session = await sim.session()
    await session.expect("EndASR")
    await session.emit("ASRInfo", {"question_id": "q"})
    for guess in ("Hel", "Hello."):
        await session.emit("ASRResponse", {"results": [{"text": guess, "is_interim": True}]})
    await session.say(HELLO.reply)
    await asyncio.sleep(0.05)
    assert not call.unread()
    await session.emit("ASREnded")
    chunks = await call.finish()
    assert [(c.label, c.part, c.eos) for c in chunks[:2]] == [
        ("transcript", "Hello.", eos) for eos in (False, True)
    ]
    assert {c.label for c in chunks[2:]} == {"assistant"} and said(chunks) == "Hi there."


async def test_s38_a_loss_discards_the_transcript_and_reply_that_were_held(begin):
    call, session = await early_reply(begin, HELLO.reply)
    await session.until(lambda: any(event["type"] == "TTSEnded" for event in session.sent))
    session.drop()
    error = await call.until(lambda chunk: True)
    call.send(eos())
    assert error.error and await call.finish() == [error]


async def test_s49_exactly_two_minutes_may_be_held(begin):
    call, session = await early_reply(begin, Reply("Long.", audio=level(0, 120)))
    await session.until(lambda: any(event["type"] == "TTSEnded" for event in session.sent))
    await asyncio.sleep(0.1)
    call.send(eos())
    chunks = await call.finish()
    assert (len(speech_of(chunks)), errors(chunks)) == (120 * 48_000, [])


async def test_s49_more_is_interrupted_at_the_provider(begin):
    call, session = await early_reply(begin, Reply("Long.", audio=level(0, 120.02)))
    assert "120 s" in (await call.until(lambda chunk: True)).error
    await session.expect("ClientInterrupt")


async def test_s42_asr_info_with_no_reply_under_way_interrupts_nothing(begin):
    call, sim = await begin("dialogue", HELLO, HELLO)
    call.send(*utterance())
    await call.until(ends_speech)
    [session] = sim.sessions
    await session.emit("ASRInfo", {"question_id": "noise"})
    call.send(*utterance("b"))
    await call.until(ends_speech)
    chunks = await call.finish()
    assert said(chunks) == "Hi there." * 2 and not [c for c in errors(chunks) if c.label == "assistant"]
    assert sim.sessions == [session] and not session.received("ClientInterrupt")


@pytest.mark.parametrize("kind", ["dialogue", "dialogue-ptt", "dialogue-text"])
async def test_s31_s35_s40_every_mode_connects_unasked_keeps_its_dialog_and_stops_at_eof(begin, kind):
    call, sim = await begin(kind)
    (first := await sim.session()).drop()
    second = await sim.session()
    assert second.dialog_id == first.dialog_id and second.id != first.id
    sim.refuse_next(*[503] * 100)
    second.drop()
    await call.until(lambda chunk: chunk.error_code == "503")
    await call.finish()
    dials = len(sim.handshakes)
    await asyncio.sleep(0.05)
    assert len(sim.handshakes) == dials


@pytest.mark.parametrize("kind", ["dialogue", "dialogue-ptt", "dialogue-text"])
async def test_s41_with_nothing_owed_the_call_ends_at_once(begin, kind):
    call, sim = await begin(kind, HELLO, response_timeout_ms=600_000)
    call.send(*[text("Hello.")] if kind == "dialogue-text" else utterance())
    await call.until(ends_speech)
    assert not errors(await call.finish()) and sim.sessions[0].received("FinishSession")


async def test_s33_the_wait_doubles_up_to_its_cap_and_starts_afresh_after_a_healthy_session(
    begin, monkeypatch
):
    waits, backoff = [], conversation.RealtimeConversation._backoff
    monkeypatch.setattr(
        conversation.RealtimeConversation, "_backoff", lambda c: waits.append(backoff(c)) or 0
    )
    monkeypatch.setattr(conversation, "HEALTHY_S", 0)
    call, sim = await begin("dialogue-ptt", sim={"timing": replace(QUICK, created=0)})
    for refusals in (8, 0):
        call.send(bos(), audio(), eos())
        session = await sim.session()
        await session.until(lambda session=session: session.audio == VOICE)
        sim.refuse_next(*[503] * refusals)
        count = len(waits) + refusals + 1
        session.drop()
        await eventually(lambda count=count: len(waits) == count)
    wanted = [0.1, 0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 5, 5, 0.1]
    assert all(0.8 * most <= wait <= most for wait, most in zip(waits, wanted, strict=True))


async def test_f19_a_raw_error_frame_reaches_the_consumer_with_its_code(begin):
    call, sim = await begin("dialogue", Turn("Hello."), sim={"strict": False})
    words = "waiting next packet timeout".ljust(141, ".")
    await (await sim.session()).send(
        bytes.fromhex("11f0100002aea59100000099") + b'{"error":"%b"}' % words.encode()
    )
    error = await call.until(lambda chunk: True)
    assert (error.error_code, error.retryable) == ("45000081", True) and words in error.error
    assert heard(await call.finish()) == []


@pytest.mark.parametrize("by", ["session", "frame"])
async def test_s33_a_failure_in_the_same_read_as_the_start_of_the_session_is_not_missed(begin, by):
    call, sim = await begin("dialogue", sim={"timing": replace(QUICK, created=600)})
    [session] = await eventually(lambda: sim.sessions)
    await session.expect("StartConnection")
    session.state = "connected"
    await session.emit("ConnectionStarted")
    await session.expect("StartSession")
    await session.emit("SessionStarted")
    await session.fail(Failure.BUSY, by=by)
    time.sleep(0.05)  # the shard reads both before the loop runs
    assert (await asyncio.wait_for(anext(call.output), 5)).error_code == "55000031"
    await eventually(lambda: len(sim.sessions) == 2)
