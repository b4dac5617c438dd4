import io
import json

import numpy as np
import pytest
import soundfile

from talkover.engines.doubao.envelope import CLIENT_AUDIO, CLIENT_JSON, Frame
from talkover.testing import AsrSimulator, Turn, silence, tone
from tests.testing.speech.client import FAST, GOLDEN, dial

SENTENCE = tone(0.4) + silence(0.4)


async def recognise(sim, packets, variant="bigmodel_async", audio=None, **options):
    body = {
        "audio": audio or {"format": "pcm"},
        "request": {"model_name": "bigmodel", "show_utterances": True, **options},
    }
    async with dial(sim, url=sim.url.replace("bigmodel_async", variant)) as client:
        await client.socket.send(Frame(CLIENT_JSON, json.dumps(body).encode()).encode())
        for packet in packets:
            await client.socket.send(Frame(CLIENT_AUDIO, packet).encode())
        await client.socket.send(Frame(CLIENT_AUDIO, last=True).encode())
        texts = []
        while not (frame := await client.frame()).last:
            texts.append(frame.body()["result"]["text"])
        return [*texts, frame.body()["result"]["text"]]


@pytest.mark.parametrize(
    ("variant", "result_type", "texts"),
    [
        ("bigmodel_async", "single", ["", "One.", "Two.", ""]),
        ("bigmodel", "full", ["", "One.", "One.", "One.Two.", "One.Two."]),
        ("bigmodel_nostream", "full", ["", "One.Two."]),
    ],
)
async def test_each_path_replies_when_it_should(variant, result_type, texts):
    async with AsrSimulator([Turn("One."), Turn("Two.")], timing=FAST) as sim:
        assert (
            await recognise(sim, [SENTENCE, silence(0.2), SENTENCE], variant, result_type=result_type)
            == texts
        )


async def test_it_hears_ogg():
    file = io.BytesIO()
    soundfile.write(file, np.frombuffer(SENTENCE, "<i2"), 16_000, format="OGG", subtype="OPUS")
    async with AsrSimulator([Turn("One.")], timing=FAST) as sim:
        assert (await recognise(sim, [file.getvalue()], audio={"format": "ogg", "codec": "opus"}))[
            -1
        ] == "One."


@pytest.mark.parametrize(
    ("names", "code"),
    [
        (["asr_request_numbered", "asr_audio_numbered", "asr_audio_last_numbered"], None),
        (["asr_request_unnumbered_gzip", "asr_audio_last_unnumbered"], None),
        (["asr_request_numbered", "asr_audio_last_numbered"], 45000000),
        (["asr_request_unnumbered_gzip", "asr_audio_numbered"], 45000000),
        (["asr_audio_numbered"], 45000000),
    ],
)
async def test_golden_frames_must_be_in_sequence(names, code):
    async with AsrSimulator(timing=FAST, strict=False) as sim, dial(sim) as client:
        for name in names:
            await client.socket.send(GOLDEN[name])
        while not ((frame := await client.frame()).last or frame.code):
            pass
    assert (frame.code, len(sim.faults)) == (code, bool(code))


async def test_f18_the_idle_limit_runs_before_the_first_audio():
    async with AsrSimulator() as sim, dial(sim) as client:
        await client.socket.send(GOLDEN["asr_request_numbered"])
        await client.frame()
        sim.clock.advance(8)
        assert (await client.frame()).code == 45000081
