import subprocess
import sys

import pytest

from talkover.client import Text
from talkover.engines.doubao.cascade import DoubaoCascade, DoubaoCascadeConfig
from talkover.errors import ConfigError
from talkover.stream import Chunk, pcm_rate
from talkover.testing import AsrSimulator, Reply, Timing, TtsSimulator, Turn
from tests.calls import level, new_token, seconds_at, texts_of, until
from tests.engines.doubao.speech import audio, base_url, finals, run, sound
from tests.engines.openai.server import says, scripted
from tests.models import SMALL, recording, transcribe


@pytest.fixture
async def services(stack, monkeypatch):
    monkeypatch.setenv("DOUBAO_API_KEY", "key")
    asr = await stack.enter_async_context(AsrSimulator([Turn("What time is it?")]))
    voice = TtsSimulator(lambda _: Reply(audio=level(900, 0.5)), timing=Timing.quick())
    tts = await stack.enter_async_context(voice)
    chat = await stack.enter_async_context(scripted(says("It is noon. ", "The door is open.")))
    return asr, tts, chat, {"base_url": base_url(asr), "tts_base_url": base_url(tts), "llm_url": chat.url}


async def converse(table, *chunks):
    engine = DoubaoCascade(DoubaoCascadeConfig(**table))
    await engine.start()
    try:
        return await run(engine, *chunks)
    finally:
        await engine.aclose()


async def test_a_device_is_heard_and_answered_in_its_characters_voice(services, serve, place, speech):
    _, tts, chat, table = services
    gateway = await serve(engine="doubao-cascade", cascade=table | {"voice": "icl", "speaker": "S_default"})
    call = await place(gateway, await new_token(gateway, voice="S_hers"), mode="manual")
    await call.start_turn()
    await call.send_audio(speech)
    await call.end_turn()
    events = await until(call)
    assert chat.bodies[-1]["messages"][-1]["content"] == "What time is it?"
    assert texts_of(events, Text)[-2:] == ["It is noon.", "The door is open."]
    assert seconds_at(events, 900) == pytest.approx(1, abs=0.05)
    assert {synthesis.params["speaker"] for synthesis in tts.syntheses} == {"S_hers"}
    assert len(tts.syntheses) > len(tts.handshakes) == 1


async def test_s4_the_cascade_passes_other_routes_through(services, speech):
    picture = Chunk("x", "user", None, b"..", "image/png", bos=True, eos=True)
    chunks = await converse(services[3], picture, audio(speech))
    assert chunks[0] == picture and finals(chunks) == ["What time is it?"]


@pytest.mark.models
async def test_whisper_can_hear_for_a_doubao_voice(services):
    local = {"recognizer": "local", "asr_model": SMALL.asr_model, "language": "en"}
    chunks = await converse(services[3] | local, audio(recording("capital")))
    assert "capital" in finals(chunks)[0] and sound(chunks) == level(900, 1)
    assert not services[0].handshakes


@pytest.mark.models
async def test_piper_can_speak_for_doubao_recognition(services, speech):
    chunks = await converse(services[3] | {"voice": "local"}, audio(speech))
    rate = pcm_rate(next(chunk.mime for chunk in chunks if isinstance(chunk.part, bytes)))
    assert "door is open" in await transcribe(sound(chunks), rate)
    assert not services[1].handshakes


async def test_a_missing_key_stops_the_start(services, monkeypatch):
    monkeypatch.delenv("DOUBAO_API_KEY")
    with pytest.raises(ConfigError, match="DOUBAO_API_KEY"):
        await converse(services[3])


def test_doubao_stages_load_no_local_runtime():
    code = """
import asyncio, os, sys
from talkover.engines.doubao.cascade import *
os.environ["DOUBAO_API_KEY"] = "key"
config = DoubaoCascadeConfig(base_url="http://127.0.0.1:1", llm_url="http://127.0.0.1:1")
asyncio.run(DoubaoCascade(config).start())
assert not {"ctranslate2", "huggingface_hub", "onnxruntime", "xllamacpp"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
