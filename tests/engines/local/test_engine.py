import os
import signal
import subprocess
import sys

import pytest
from pydantic import ValidationError

from talkover.engines.local import LocalEngine
from talkover.engines.local.config import LocalConfig
from talkover.errors import ConfigError
from talkover.stream import INTERRUPTED, pcm_rate
from tests.engines.cascade.fakes import Tools, silence, talking, until
from tests.engines.openai.server import calls, says, scripted
from tests.models import SMALL, recording, transcribe

pytestmark = pytest.mark.timeout(900)  # the first run downloads the models


def test_imports_stay_light():
    code = """
import sys
from talkover.engines.local.config import LocalConfig
assert not {"numpy", "httpx"} & set(sys.modules)
from talkover.engines.local import LocalEngine
LocalEngine(LocalConfig())
assert not {"ctranslate2", "huggingface_hub", "onnxruntime", "piper", "xllamacpp"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("setting", [{"llm": "x"}, {"llm_url": "localhost:1"}, {"voices": []}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValidationError, match=next(iter(setting))):
        LocalConfig(**setting)


async def test_without_the_extra_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "piper", None)
    with pytest.raises(ConfigError, match=r'piper.*pip install "\.\[local\]"'):
        await LocalEngine().start()


@pytest.mark.models
@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ({"llm_model": "no model"}, "neither a path"),
        ({"llm_model": __file__}, "must be a SmolLM2 repository or a GGUF file"),
        ({"llm_model": SMALL.asr_model}, "must be a SmolLM2 repository or a GGUF file"),
        ({"voices": ["alice"]}, "neither a file nor a Piper name"),
        ({"asr_model": os.path.dirname(__file__)}, "must be a Whisper repository"),
        ({"language": "Klingon"}, "knows no language"),
    ],
)
async def test_a_bad_model_is_a_config_error(setting, cause):
    with pytest.raises(ConfigError, match=cause):
        await LocalEngine(SMALL.model_copy(update=setting)).start()


@pytest.fixture
async def local():
    local = LocalEngine(SMALL)
    await local.start()
    yield local
    await local.aclose()


@pytest.mark.models
async def test_a_spoken_question_barge_in_and_a_new_answer(local):
    async with talking(local) as session:
        await session.speak(recording("capital") + silence(1000))
        await session.answered()
        assert "capital of France" in session.heard()[0]
        assert "Paris" in session.replies()[0]
        audio = [chunk for chunk in session.chunks if isinstance(chunk.part, bytes)]
        assert "Paris" in await transcribe(b"".join(chunk.part for chunk in audio), pcm_rate(audio[0].mime))

        session.brief.history.clear()
        session.conversation.say("This goes on and on. " * 200)
        await until(lambda: len(session.replies()) == 2)
        await session.speak(recording("interrupt") + silence(1000))
        await session.answered(3)
    assert [end.error for end in session.ends("assistant")] == [None, INTERRUPTED, None]
    assert "moon" in session.heard()[1].lower()
    assert "moon" in session.replies()[2].lower()
    assert session.errors == []


@pytest.mark.models
async def test_a_url_replaces_the_bundled_model_and_gets_tools():
    async with scripted(calls("clock"), says("Noon.")) as server:
        local = LocalEngine(SMALL.model_copy(update={"llm_url": server.url, "llm_model": "mine"}))
        await local.start()
        async with talking(local, tools=Tools("clock")) as session:
            session.conversation.ask("Time?")
            await session.answered()
        await local.aclose()
    assert (session.replies(), server.bodies[0]["model"]) == (["Noon."], "mine")


@pytest.mark.models
@pytest.mark.usefixtures("local")  # fills the cache
def test_a_warm_start_is_offline_and_silent_and_ctrl_c_ends_it():
    code = f"""
import asyncio, signal, sys
from talkover.engines.local import LocalEngine
from talkover.engines.local.config import LocalConfig

def refuse(event, args):
    assert event != "socket.getaddrinfo" or args[0] in ("127.0.0.1", b"127.0.0.1"), args

async def main():
    await local.start()
    print("ready", flush=True)
    await asyncio.sleep(600)

sys.addaudithook(refuse)
signal.signal(signal.SIGINT, signal.default_int_handler)
local = LocalEngine(LocalConfig(**{SMALL.model_dump()}))
try:
    asyncio.run(main())
except KeyboardInterrupt:
    print("stopped")
"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as child:
        try:
            assert child.stdout.readline() == b"ready\n"
            child.send_signal(signal.SIGINT)
            assert (child.communicate(timeout=60)[0], child.returncode) == (b"stopped\n", 0)
        finally:
            child.kill()
