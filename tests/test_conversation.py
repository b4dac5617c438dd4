"""A newcomer's first minutes, on the smallest real models: `talkover serve`, then calls to it."""

import json
import wave
from pathlib import Path

import pytest

from talkover.client import Prompt, Text, connect
from talkover.testing import silence
from tests.calls import audio_of, texts_of, until
from tests.models import SMALL, recording, transcribe
from tests.process import finished, ready, started

pytestmark = [pytest.mark.models, pytest.mark.timeout(900)]  # the first run downloads the models

DATA = Path(__file__).parent / "data"
STORY = "Once upon a time there was a little house by the sea. " * 30 + "That is the end."


async def serve_local(stack, folder, **settings):
    """The server's address and a token. `talkover talk` in `folder` finds it by itself."""
    table = {f"local.{key}": value for key, value in SMALL.model_dump(exclude_defaults=True).items()}
    lines = [f"{key} = {json.dumps(value)}\n" for key, value in ({"port": 0} | table | settings).items()]
    (folder / "talkover.toml").write_text("".join(lines))
    url, token = await ready(await stack.enter_async_context(started(folder, "serve", "--tcp-port", 0)))
    (folder / "talkover.toml").write_text("".join([f"tcp_port = {url.rpartition(':')[2]}\n", *lines]))
    return url, token


async def test_a_question_gets_a_true_spoken_answer_in_every_mode(stack, tmp_path):
    url, token = await serve_local(stack, tmp_path)
    status, output = await finished(
        tmp_path, "talk", "--wav", DATA / "capital.wav", "--save", "reply.wav", "--timeout", 120
    )
    assert status == 0 and "Paris" in output.partition("bot:")[2], output
    with wave.open(str(tmp_path / "reply.wav")) as reply:
        assert "Paris" in await transcribe(reply.readframes(reply.getnframes()), reply.getframerate())

    for mode in ("manual", "vad"):
        async with connect(url, token, mode=mode) as call:
            await call.send_audio(recording("capital") + silence(1))
            if mode == "manual":
                await call.end_turn()
            events = await until(call, timeout=120)
        assert "France" in texts_of(events, Prompt)[0]
        assert "Paris" in " ".join(texts_of(events)) and any(audio_of(events))

    async with connect(url, token, mode="manual") as call:
        await call.send_text("What is the capital of Italy?")
        assert "Rome" in " ".join(texts_of(await until(call, timeout=120)))
        await call.speak("The door is open.")
        assert "door is open" in await transcribe(audio_of(await until(call, timeout=120)))


async def test_speaking_over_a_long_answer_stops_it_and_gets_a_new_one(stack, tmp_path):
    # A small model cannot be relied on to talk at length, so the long answer is a greeting.
    url, token = await serve_local(stack, tmp_path, greeting=STORY)
    async with connect(url, token) as call:
        await until(call, Text, timeout=120)
        await call.send_audio(recording("interrupt"), realtime=True)
        cut = await until(call, timeout=120)
        heard = await until(call, Prompt, timeout=120)
        answer = await until(call, Text, timeout=120)
    assert "the end" not in " ".join(texts_of(cut)) and not texts_of(cut, Prompt)
    assert "moon" in heard[-1].text.lower() and not texts_of(heard)
    assert "moon" in answer[-1].text.lower() and any(audio_of(answer))
