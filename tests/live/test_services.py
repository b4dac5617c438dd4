"""S53: each adapter against its real service. These cost money, and run only when asked for:

LIVE_TESTS=1 DOUBAO_API_KEY=... DUPLEX_API_KEY=... OPENAI_API_KEY=... pytest tests/live
"""

import asyncio
import os
import wave
from pathlib import Path

import pytest

from talkover import speech
from talkover.speech import TEXT, Chunk
from talkover.testing import silence
from tests.library import (
    Session,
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
)

ENVIRONMENT = dict(os.environ)
"""As it was before the fixtures hid the developer's settings."""
DOUBAO = speech.Doubao(app_id=ENVIRONMENT.get("DOUBAO_APP_ID"))

with wave.open(str(Path(__file__).parents[1] / "data" / "capital.wav")) as file:
    QUESTION = [bos(), audio(file.readframes(file.getnframes()) + silence(2.5)), eos()]


def needs(*variables):
    missing = [name for name in ("LIVE_TESTS", *variables) if not ENVIRONMENT.get(name)]
    return pytest.mark.skipif(bool(missing), reason=f"not verified live: set {' and '.join(missing)}")


def case(name, variable, build):
    return pytest.param(build, id=name, marks=needs(variable))


def dialogue(mode):
    return speech.Dialogue(DOUBAO, speech.DialogueConfig(mode=mode))


def ast(mode):
    return speech.Ast(DOUBAO, speech.AstConfig(mode=mode, source_language="en", target_language="zh"))


TALKERS = [
    case("duplex", "DUPLEX_API_KEY", speech.Duplex),
    case("dialogue", "DOUBAO_API_KEY", lambda: dialogue("realtime")),
    case("dialogue-ptt", "DOUBAO_API_KEY", lambda: dialogue("push_to_talk")),
    case("openai", "OPENAI_API_KEY", speech.OpenAIRealtime),
]
REALTIME = [
    *TALKERS,
    case("ast", "DOUBAO_API_KEY", lambda: ast("realtime")),
    case("ast-ptt", "DOUBAO_API_KEY", lambda: ast("push_to_talk")),
]


@pytest.fixture(autouse=True)
def _credentials(_own_settings, monkeypatch):
    for name, value in ENVIRONMENT.items():
        if name.startswith(("DOUBAO_", "DUPLEX_", "OPENAI_")):
            monkeypatch.setenv(name, value)


@pytest.fixture
def begin(stack):
    def start(adapter, *chunks):
        call = Session(adapter)
        stack.push_async_callback(call.output.aclose)
        call.send(*chunks)
        return call

    return start


@pytest.mark.parametrize("build", REALTIME)
async def test_s53_a_question_is_heard_and_answered_in_order(begin, build):
    call = begin(build(), *QUESTION)
    await call.until(ends_speech)
    chunks = await call.finish()
    assert "capital" in " ".join(heard(chunks)).lower()
    assert said(chunks) and len(speech_of(chunks)) > 8000 and not errors(chunks)


@pytest.mark.parametrize("build", TALKERS)
async def test_s53_barge_in_cuts_the_reply(begin, build):
    call = begin(build(), *QUESTION)
    first = await call.until(is_speech)
    call.send(*QUESTION)
    await asyncio.sleep(4)
    cut = await call.until(lambda chunk: ends_speech(chunk) and chunk.stream_id == first.stream_id)
    assert cut.error == speech.INTERRUPTED
    assert (await call.until(is_speech)).stream_id != first.stream_id


@pytest.mark.parametrize("build", REALTIME)
async def test_s53_closing_races_with_receiving(begin, build):
    call = begin(build(), *QUESTION)
    await call.until(is_speech)

    async def rest():
        return [chunk async for chunk in call.output]

    async with asyncio.timeout(5):
        await asyncio.gather(rest(), call.output.aclose())
    assert await rest() == []


@needs("DOUBAO_API_KEY")
async def test_s53_dialogue_answers_text(begin):
    chunks = await begin(dialogue("text"), text("Say hello.")).finish()
    assert said(chunks) and speech_of(chunks) and not errors(chunks)


@needs("DOUBAO_API_KEY")
async def test_s53_asr(begin):
    chunks = await begin(speech.StreamingAsr(DOUBAO), *QUESTION).finish()
    assert "capital" in " ".join(heard(chunks)).lower()


def seed(transport):
    return speech.SeedTts(DOUBAO, "zh_female_vv_uranus_bigtts", speech.SeedTtsConfig(transport=transport))


@pytest.mark.parametrize(
    "build",
    [
        case("seed", "DOUBAO_API_KEY", lambda: seed("websocket")),
        case("seed-http", "DOUBAO_API_KEY", lambda: seed("http")),
        pytest.param(
            lambda: speech.IclTts(DOUBAO, ENVIRONMENT["DOUBAO_CLONED_VOICE"]),
            id="icl",
            marks=needs("DOUBAO_API_KEY", "DOUBAO_CLONED_VOICE"),
        ),
    ],
)
async def test_s53_tts(begin, build):
    chunks = await begin(build(), Chunk("t", "model", None, "你好，世界。", TEXT, True, True)).finish()
    assert len(speech_of(chunks)) > 24_000 and not errors(chunks)
