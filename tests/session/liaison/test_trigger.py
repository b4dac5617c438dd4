import re

import numpy as np
import pytest
import soundfile

from talkover.errors import ConfigError
from talkover.session.liaison.trigger import TRIGGER_WORDS, load_trigger
from talkover.testing import tone
from tests.agents import Puppet
from tests.calls import level
from tests.models import transcribe


@pytest.mark.models
@pytest.mark.timeout(900)
async def test_a56_the_packaged_trigger_says_its_words():
    heard = await transcribe(load_trigger(None))
    assert re.findall(r"\w+", heard.lower()) == re.findall(r"\w+", TRIGGER_WORDS.lower())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("gone.pcm", None, "cannot read"),
        ("empty.pcm", b"", "silent"),
        ("quiet.pcm", level(-200, 1), "silent"),
        ("odd.pcm", tone(0.1) + b"\1", "whole number"),
        ("long.pcm", tone(16), "lasts over"),
        ("text.wav", b"not a recording", "audio file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a57_a_useless_trigger_stops_the_start_under_either_delivery(
    serve, tmp_path, name, content, cause
):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    for delivery in ("speech_text", "trigger_audio"):
        settings = {"profile": "voice", "result_delivery": delivery}
        with pytest.raises(ConfigError, match=cause):
            await serve(agent=Puppet().run, tasks={"trigger_audio_path": tmp_path / name}, **settings)


@pytest.mark.parametrize("name", ["a.wav", "misnamed.pcm"])
def test_a57_an_audio_file_is_converted_and_never_read_as_raw(tmp_path, name):
    samples = np.frombuffer(tone(1, 48_000), "<i2")
    soundfile.write(tmp_path / name, np.stack([samples, samples], axis=1), 48_000, format="WAV")
    read = np.frombuffer(load_trigger(tmp_path / name), "<i2")
    assert np.abs(read - np.frombuffer(tone(1), "<i2"))[200:-200].max() < 20
