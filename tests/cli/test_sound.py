from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from talkover.cli.sound import recording
from talkover.errors import InputError
from talkover.stream.files import read_audio

CLEAN = Path(__file__).parents[1] / "data/capital.wav"


@pytest.mark.parametrize(
    ("name", "rate", "subtype", "channels"),
    [
        ("a.wav", 44_100, "PCM_16", 2),
        ("a.wav", 48_000, "FLOAT", 1),
        ("a.wav", 88_200, "PCM_24", 6),
        ("a.wav", 192_000, "PCM_32", 1),
        ("语音 1.flac", 22_050, "PCM_24", 2),
    ],
)
def test_any_form_of_a_recording_gives_the_same_audio(tmp_path, name, rate, subtype, channels):
    # Only the resampler's passband can come back unchanged.
    clean = soxr.resample(soxr.resample(soundfile.read(CLEAN)[0], 16_000, 12_000), 12_000, 16_000)
    soundfile.write(
        tmp_path / name, np.stack([soxr.resample(clean, 16_000, rate)] * channels, 1), rate, subtype
    )
    read = np.frombuffer(read_audio(tmp_path / name), np.int16) / 32768
    assert abs(len(read) - len(clean)) <= 1
    assert np.std(read[: len(clean) - 1] - clean[:-1]) < 0.02 * np.std(clean)


def test_f4_a_streamed_wav_gives_its_samples_and_not_its_header(tmp_path):
    unknown, pcm = b"\xff" * 4, np.arange(100, dtype=np.int16).tobytes()
    fmt = CLEAN.read_bytes()[12:36]
    (tmp_path / "a.wav").write_bytes(
        b"RIFF" + unknown + b"WAVE" + fmt + b"LIST\4\0\0\0INFOdata" + unknown + pcm
    )
    assert read_audio(tmp_path / "a.wav") == pcm


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "directory"),
        (lambda path: path.write_text("not audio at all"), "not recognised"),
        (lambda path: soundfile.write(path, np.zeros(0), 16_000), "no audio"),
        (lambda path: soundfile.write(path, np.zeros(9), 37_800), "37800 Hz"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, make, cause):
    make(tmp_path / "bad.wav")
    with pytest.raises(InputError, match=rf"bad\.wav: .*{cause}"):
        read_audio(tmp_path / "bad.wav")


@pytest.mark.parametrize(("name", "cause"), [("notes.txt", "audio format"), ("no/a.wav", "No such file")])
def test_a_recording_that_cannot_be_written_is_named_with_the_cause(tmp_path, name, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"), recording(tmp_path / name):
        pass
