"""Reading a minute of speech as 16 kHz mono, beside soundfile with soxr."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

import talkover.bench
from talkover.stream.files import read_audio

SECONDS = 60
FORMS = {
    "wav": (44_100, "PCM_16"),
    "flac": (44_100, "PCM_16"),
    "mp3": (44_100, None),
    "ogg": (48_000, "OPUS"),
}


def with_soundfile(path):
    channels, rate = soundfile.read(path, dtype="float32")
    mono = soxr.resample(channels @ np.float32([0.5, 0.5]), rate, 16_000)
    return (mono * 32767).astype(np.int16).tobytes()


@pytest.fixture(scope="module", params=FORMS)
def recording(request, tmp_path_factory):
    path, (rate, subtype) = tmp_path_factory.mktemp("files") / f"a.{request.param}", FORMS[request.param]
    speech = soxr.resample(*soundfile.read(Path(talkover.bench.__file__).with_name("speech.flac")), rate)
    left = np.resize(speech, SECONDS * rate) * 0.8
    with soundfile.SoundFile(path, "w", rate, 2, subtype) as file:
        for second in np.split(np.stack([left, np.roll(left, 20)], 1), SECONDS):
            file.write(second)
    return path


@pytest.mark.parametrize("name", ["talkover", "soundfile"])
def test_read(benchmark, recording, name):
    benchmark.extra_info["units"] = SECONDS
    pcm = benchmark(read_audio if name == "talkover" else with_soundfile, recording)
    assert len(pcm) == pytest.approx(SECONDS * 32_000, abs=4)
