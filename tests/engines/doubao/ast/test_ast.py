"""What only the translation adapter does. The rest is in `engines/realtime/test_contract.py`."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

import pytest
from pydantic import ValidationError

from talkover.client import Prompt
from talkover.engines.doubao.ast import AstConfig, wire
from talkover.errors import InputError, ProviderError
from talkover.testing import AstSimulator, Failure, Reply, SpeechQuirks, Turn, silence
from tests.calls import level, seconds_at, texts_of, until
from tests.library import (
    QUICK,
    VOICE,
    audio,
    bos,
    ends_speech,
    eos,
    errors,
    heard,
    said,
    speech_of,
    utterance,
)

VECTORS = json.loads((Path(__file__).parents[3] / "data" / "doubao-vectors.json").read_text())["vectors"]
GOLDEN = {vector["name"]: bytes.fromhex(vector["hex"]) for vector in VECTORS}
HELLO = Turn("你好。", Reply("Hello.", audio=level(3000, 0.3)))
BYE = Turn("再见。", Reply("Goodbye.", audio=level(3000, 0.3)))
SENTENCE = VOICE + silence(0.14)
FAST = {"timing": replace(QUICK, speed=1e6)}


async def spoken(session, count=1):
    await session.until(lambda: sum(event["type"] == "TTSSentenceEnd" for event in session.sent) == count)
    await asyncio.sleep(0.05)


def test_golden_messages():
    assert wire.request(102, "75a6126e-427f-49a1-a2c1-621143cb9db3") == GOLDEN["ast_finish_session"]
    assert wire.read(GOLDEN["ast_source_subtitle_end"], None)[:3] == (652, "你好。", None)
    assert wire.read(GOLDEN["ast_usage"], None).usage == {"input_audio_tokens": 4.0, "duration_ms": 640}
    error = wire.read(GOLDEN["ast_session_failed"], "log").error
    assert (error.code, error.log_id, error.retryable) == ("45000151", "log", False)
    assert wire.read(GOLDEN["start_connection"][:5], None).error


@pytest.mark.parametrize(("source", "target"), [("de", "fr"), ("zh", "zh"), ("ko", "en"), ("zh", "klingon")])
def test_s6_a_pair_that_the_service_lacks_is_refused(source, target):
    with pytest.raises(ValidationError, match="language"):
        AstConfig(source_language=source, target_language=target)


async def test_s15_s16_realtime_publishes_while_the_input_is_open(begin):
    quirks = SpeechQuirks(audio_in_sentence_end=True, odd_audio=True, unknown_events=True)
    call, sim = await begin(
        "ast", HELLO, BYE, sim={"quirks": quirks}, hotwords=("talkover",), glossary={"甲": "A"}
    )
    for _ in range(2):
        call.send(audio(SENTENCE))
        await call.until(ends_speech)
    chunks = await call.finish()
    assert (heard(chunks), said(chunks), len(speech_of(chunks))) == (
        ["你好。", "再见。"],
        "Hello.Goodbye.",
        19_200,
    )
    assert sim.sessions[0].config["request"]["corpus"]["hot_words_list"] == ["talkover"]


async def test_text_only_translation_of_one_route_after_another(begin):
    call, sim = await begin("ast", HELLO, BYE, speech=False, source_language="ko", target_language="en")
    call.send(*utterance(), *utterance("b"))
    chunks = await call.finish()
    assert [said(c for c in chunks if c.input_id == id) for id in "ab"] == ["Hello.", "Goodbye."]
    assert not speech_of(chunks) and len(sim.sessions) == 2


async def test_s17_s18_push_to_talk_holds_everything_until_the_eos(begin):
    call, sim = await begin("ast-ptt", HELLO, BYE, record_input=True)
    call.send(bos(), audio(SENTENCE))
    await spoken(await sim.session())
    assert not call.unread()
    call.send(audio(), eos())
    chunks = await call.finish()
    assert (heard(chunks), said(chunks), len(speech_of(chunks))) == (
        ["你好。", "再见。"],
        "Hello.Goodbye.",
        19_200,
    )
    assert b"".join(c.part for c in chunks if c.label == "history.user_audio") == SENTENCE + VOICE
    assert list(dict.fromkeys(c.label for c in chunks)) == ["history.user_audio", "transcript", "assistant"]


async def test_s18_the_end_of_input_commits_nothing(begin):
    call, sim = await begin("ast-ptt", HELLO)
    call.send(bos(), audio(SENTENCE))
    await spoken(await sim.session())
    assert await call.finish() == []


async def test_s19_a_failure_before_the_commit_lets_nothing_out(begin):
    call, sim = await begin("ast-ptt", HELLO)
    call.send(bos(), audio(SENTENCE))
    await spoken(session := await sim.session())
    await session.fail(Failure.BUSY)
    with pytest.raises(ProviderError) as caught:
        await call.until(lambda chunk: True)
    error = caught.value
    assert (error.code, error.retryable, error.log_id, call.chunks) == ("55000031", True, session.log_id, [])


async def test_s20_an_interrupted_session_cannot_touch_a_turn_with_its_id(begin):
    call, sim = await begin("ast-ptt", HELLO, BYE)
    call.send(bos(), audio(SENTENCE))
    await spoken(old := await sim.session())
    old.block_reads()
    call.send(bos(), audio(SENTENCE))
    await sim.session()
    await old.emit("TranslationSubtitleResponse", text="Late.")
    await old.fail(Failure.BUSY)
    call.send(eos())
    chunks = await call.finish()
    assert (heard(chunks), said(chunks), errors(chunks)) == (["再见。"], "Goodbye.", [])


@pytest.mark.parametrize("over", [0, 0.02])
async def test_s21_s22_two_minutes_of_speech_may_be_held_and_no_more(begin, over):
    call, sim = await begin(
        "ast-ptt", Turn("长。", Reply("Long.", audio=level(0, 120 + over))), BYE, sim=FAST
    )
    call.send(bos(), audio(SENTENCE))
    await (call.until(lambda chunk: True) if over else spoken(await sim.session()))
    call.send(audio(silence(0.1)), eos(), *utterance("b"))
    chunks = await call.finish()
    assert [(c.stream_id, c.part) for c in errors(chunks)] == [("a", None)] * bool(over)
    assert said(chunks) == "Long." * (not over) + "Goodbye."
    assert len(speech_of(chunks)) == 32_000 * 120 * (not over) + 9600


@pytest.mark.parametrize("chunk", [audio(), eos()])
async def test_push_to_talk_needs_a_bos(begin, chunk):
    call, _ = await begin("ast-ptt")
    call.send(chunk)
    with pytest.raises(InputError, match="push-to-talk"):
        await call.finish()


@pytest.mark.parametrize("mode", ["manual", "duplex"])
async def test_it_is_a_gateway_engine(stack, serve, place, monkeypatch, mode):
    monkeypatch.setenv("DOUBAO_API_KEY", "test-key")
    sim = await stack.enter_async_context(AstSimulator([HELLO, BYE], timing=QUICK))
    call = await place(await serve(engine="doubao-translate", engine_url=sim.url), mode=mode)
    for turn in (HELLO, BYE):
        await call.send_audio(SENTENCE)
        if mode == "manual":
            await call.end_turn()
        events = await until(call)
        assert (texts_of(events, Prompt), texts_of(events)) == ([turn.heard], [turn.reply.text])
        assert abs(seconds_at(events, 3000) - 0.3) < 0.02
