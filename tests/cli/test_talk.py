import asyncio
import re
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
from click.testing import CliRunner

from talkover import frames
from talkover.cli import main
from talkover.frames import DUPLEX_TASK, FrameType
from tests.scripted import scripted

VOICE = (8000 * np.sin(np.arange(1600) * 0.2)).astype(np.int16).tobytes()
# Quiet frames after which the scripted server takes the speech for over.
PAUSE = 3


@pytest.fixture
def wav(tmp_path):
    speech, rate = soundfile.read(Path(__file__).parents[1] / "data/capital.wav")
    soundfile.write(tmp_path / "in.wav", speech[4000:10000], rate)
    return tmp_path / "in.wav"


async def talk(*arguments, env=None):
    return await asyncio.to_thread(CliRunner().invoke, main, ["talk", *map(str, arguments)], env=env)


async def talk_to(script, *arguments):
    async def serve(device):
        await device.accept()
        await script(device)
        await device.rest()

    async with scripted(serve) as (url, outcome):
        result = await talk("--url", url, "--token", "T", *arguments)
        await outcome
    return result


async def hear(device):
    """Wait for speech, then for a pause."""
    quiet = None
    while quiet != PAUSE:
        if any((await device.until(FrameType.AUDIO))[-1].payload):
            quiet = 0
        elif quiet is not None:
            quiet += 1


async def answer(device, text, task=DUPLEX_TASK):
    await device.send(FrameType.AUDIO, VOICE, task)
    await device.send(FrameType.TEXT, text, task)
    await device.send(FrameType.END, task=task)


def captions(result):
    return re.sub(r"\d+ ms", "N ms", result.stdout).splitlines()


async def test_a_file_gets_captions_latency_and_a_recording(wav, tmp_path):
    async def script(device):
        await device.send(FrameType.AUDIO, bytes(3200))
        await hear(device)
        await device.send(FrameType.STATUS, frames.PROMPT + "Capital?")
        await answer(device, "Paris.\n\x1b]0;title\x07")

    result = await talk_to(script, "--wav", wav, "--save", tmp_path / "out.wav")
    assert result.exit_code == 0
    assert captions(result) == ["you: Capital?", "(first audio N ms after you)", "bot: Paris.  ]0;title"]
    saved, rate = soundfile.read(tmp_path / "out.wav", dtype="int16")
    assert (saved.tobytes(), rate) == (VOICE, 16000)


async def test_the_end_of_an_interrupted_answer_does_not_end_the_call(wav):
    async def script(device):
        await hear(device)
        await device.send(FrameType.AUDIO, VOICE)
        await hear(device)
        await answer(device, "Once upon")
        for _ in range(PAUSE):
            await device.recv()
        await answer(device, "Four.")

    result = await talk_to(script, "--wav", wav, "--wav", wav, "--over", 0.1)
    assert result.exit_code == 0
    latency = "(first audio N ms after you)"
    assert captions(result) == [latency, "bot: Once upon", latency, "bot: Four."]


async def test_it_waits_for_the_result_of_background_work(wav):
    async def script(device):
        await hear(device)
        await device.send(FrameType.STATUS, frames.DELEGATION_START + "1")
        await answer(device, "Let me look.")
        for _ in range(PAUSE):
            await device.recv()
        await device.send(FrameType.STATUS, frames.DELEGATION_END + "1")
        await answer(device, "Sunny.")

    assert captions(await talk_to(script, "--wav", wav))[-1] == "bot: Sunny."


async def test_text_with_no_token_calls_the_local_server_as_a_throwaway_character(tmp_path, monkeypatch):
    async def script(device):
        auth = await device.accept()
        text, _ = await device.until(FrameType.END)
        await answer(device, text.text.upper(), text.task)
        await device.rest()
        return auth

    monkeypatch.chdir(tmp_path)
    async with scripted(script) as (url, outcome):
        env = {"TALKOVER_DATA_DIR": str(tmp_path), "TALKOVER_TCP_PORT": url.rpartition(":")[2]}
        result = await talk("--text", "hi", env=env | {"TALKOVER_TOKEN": None, "TALKOVER_URL": None})
        assert captions(result) == ["you: hi", "(first audio N ms after you)", "bot: HI"]
        assert re.match(r"[\w-]+\.[\w-]+\.[\w-]+##mode:manual#", await outcome)


async def test_no_answer_is_a_failure_that_says_why(wav):
    async def fail(device):
        await device.send(FrameType.STATUS, "##ERROR:turn failed")

    async def end_at_once(device):
        await device.send(FrameType.END, task=(await device.until(FrameType.END))[-1].task)

    for script, options, cause in [
        (lambda device: device.rest(), ["--timeout", 0.2], "no answer came within 0.2 s"),
        (fail, [], "turn failed"),
        (end_at_once, ["--mode", "manual"], "ended the turn with no audio"),
    ]:
        result = await talk_to(script, "--wav", wav, *options)
        assert result.exit_code == 1
        assert cause in result.stderr


async def test_the_microphone_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "sounddevice", None)
    result = await talk()
    assert result.exit_code == 1
    assert "talkover[mic]" in result.stderr
