import os
import shutil
import subprocess
import threading
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr

from talkover.errors import InputError
from talkover.stream.files import AudioFile, read_audio, write_audio

CLEAN = Path(__file__).parents[1] / "data/capital.wav"
WAV = CLEAN.read_bytes()
# Only the resampler's passband can come back unchanged.
SPEECH = soxr.resample(soxr.resample(soundfile.read(CLEAN)[0], 16_000, 7_000), 7_000, 16_000)


def save(path, rate=16_000, subtype=None, channels=1, format=None, sound=SPEECH):
    samples = np.stack([soxr.resample(sound, 16_000, rate)] * channels, 1)
    soundfile.write(path, samples, rate, subtype, format=format)
    return path


def error_of(pcm):
    read = np.frombuffer(pcm, np.int16) / 32768
    assert abs(len(read) - len(SPEECH)) <= 2
    return np.std(read[: len(SPEECH) - 2] - SPEECH[:-2]) / np.std(SPEECH)


@pytest.mark.parametrize(
    ("name", "rate", "subtype", "channels", "format", "tolerance"),
    [
        ("a.wav", 44_100, "PCM_16", 2, None, 0.01),
        ("a.wav", 12_000, "PCM_U8", 1, None, 0.08),
        ("a.wav", 48_000, "FLOAT", 1, None, 0.01),
        ("a.wav", 37_800, "DOUBLE", 2, None, 0.01),
        ("a.wav", 88_200, "PCM_24", 6, "WAVEX", 0.01),
        ("a.wav", 96_000, "FLOAT", 2, "WAVEX", 0.01),
        ("a.wav", 192_000, "PCM_32", 1, "RF64", 0.01),
        ("a.wav", 22_254, "PCM_16", 1, None, 0.01),
        ("a.wav", 8_000, "ULAW", 1, None, 0.03),
        ("a.wav", 8_000, "ALAW", 2, None, 0.03),
        ("语音 1.flac", 22_050, "PCM_24", 2, None, 0.01),
        ("a.aiff", 44_100, "PCM_16", 2, None, 0.01),
        ("a.mp3", 44_100, None, 2, None, 0.1),
        ("an mp3.wav", 16_000, "MPEG_LAYER_III", 1, "MP3", 0.1),
        ("a.ogg", 48_000, "OPUS", 2, None, 0.2),
        ("a.ogg", 32_000, "VORBIS", 1, None, 0.2),
    ],
)
def test_any_form_of_a_recording_gives_the_same_audio(
    tmp_path, name, rate, subtype, channels, format, tolerance
):
    assert error_of(read_audio(save(tmp_path / name, rate, subtype, channels, format))) < tolerance


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg")
@pytest.mark.parametrize(
    "form", ["a.m4a", "a.webm", "a.aac", "-c:a adpcm_ima_wav a.wav", "-write_xing 0 -q:a 2 a.mp3"]
)
def test_forms_that_do_not_record_their_padding_lose_nothing(tmp_path, form):
    subprocess.run(
        ["ffmpeg", "-v", "error", "-i", save(tmp_path / "in.wav"), *form.split()], cwd=tmp_path, check=True
    )
    read = np.frombuffer(read_audio(tmp_path / form.split()[-1]), np.int16) / 32768
    assert 0 <= len(read) - len(SPEECH) < 2500
    assert np.correlate(read, SPEECH).max() == pytest.approx(SPEECH @ SPEECH, rel=0.1)


@pytest.mark.parametrize("subtype", ["ULAW", "ALAW"])
def test_every_g711_code_decodes_as_libsndfile_does(tmp_path, subtype):
    path = save(tmp_path / "a.wav", subtype=subtype, sound=np.zeros(256))
    path.write_bytes(path.read_bytes()[:-256] + bytes(range(256)))
    assert read_audio(path) == soundfile.read(path, dtype="int16")[0].tobytes()


@pytest.mark.parametrize("size", [0, 0x7FFF_F000, 0x7FFF_FFFF, 0xFFFF_FFFF])
def test_f4_a_streamed_wav_gives_its_samples_and_not_its_header(tmp_path, size):
    unknown, pcm = size.to_bytes(4, "little"), np.arange(100, dtype=np.int16).tobytes()
    header = b"RIFF" + unknown + WAV[8:36] + b"LIST\4\0\0\0INFOdata" + unknown
    (tmp_path / "a.wav").write_bytes(header + pcm)
    assert read_audio(tmp_path / "a.wav") == pcm


def test_chunks_after_the_audio_are_not_sound(tmp_path):
    (tmp_path / "a.wav").write_bytes(WAV + b"LIST\4\0\0\0INFO")
    assert read_audio(tmp_path / "a.wav") == soundfile.read(CLEAN, dtype="int16")[0].tobytes()


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.flac", "a.ogg"])
def test_a_pipe_gives_what_the_file_gives(tmp_path, name):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[save(tmp_path / name).read_bytes()]).start()
    with AudioFile(pipe) as file:
        assert file.fraction is None
        assert b"".join(iter(file.read, b"")) == read_audio(tmp_path / name)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3", "a.flac", "a.ogg"])
def test_a_cut_file_gives_its_audio_and_then_says_so(tmp_path, name):
    data = save(tmp_path / name, sound=np.tile(SPEECH, 4)).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) * 3 // 4])
    with AudioFile(tmp_path / name) as file, pytest.raises(InputError, match=f"{name}: it is cut short"):
        while file.read(60):
            assert file.fraction == 1
    assert file.samples > 2 * len(SPEECH)


@pytest.mark.parametrize("name", ["a.flac", "a.ogg"])
def test_a_hole_is_not_passed_over(tmp_path, name):
    data = bytearray(save(tmp_path / name, sound=np.tile(SPEECH, 8)).read_bytes())
    data[len(data) // 2 : len(data) // 2 + 300] = bytes(300)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match="corrupt"):
        read_audio(tmp_path / name)


def outcome(path, ahead):
    pcm, fault = bytearray(), None
    with AudioFile(path, ahead=ahead) as file:
        try:
            while more := file.read():
                pcm += more
        except InputError as error:
            fault = str(error)
    return pcm, fault


@pytest.mark.parametrize(
    ("name", "rate", "options"),
    [
        ("a.flac", 44_100, {}),
        ("a.mp3", 44_100, {}),
        ("a.mp3", 48_000, {"bitrate_mode": "CONSTANT", "compression_level": 0.99}),
        ("a.mp3", 24_000, {"bitrate_mode": "CONSTANT", "compression_level": 0.99}),
        ("a.mp3", 8_000, {}),
    ],
)
def test_decoding_ahead_changes_no_sample_and_no_error(tmp_path, name, rate, options):
    path, sound = tmp_path / name, np.resize(SPEECH, 500_000)
    soundfile.write(path, np.stack([sound, np.roll(sound, 20)], 1), rate, **options)
    data, chance = path.read_bytes(), np.random.default_rng(rate)
    holes = [data[:at] + chance.bytes(300) + data[at + 300 :] for at in chance.integers(999, len(data), 2)]
    other = save(tmp_path / f"mono-{name}", 22_050).read_bytes()
    for form in (data, data[: len(data) * 3 // 4], data + other + data, *holes):
        path.write_bytes(form)
        assert outcome(path, ahead=True) == outcome(path, ahead=False)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "No such file"),
        (lambda path: path.mkdir(), "directory"),
        (lambda path: path.touch(), "it is empty"),
        (lambda path: path.write_text("<html>not audio at all</html>"), "not WAV, MP3"),
        (lambda path: path.write_bytes(np.random.default_rng(1).bytes(1 << 20)), "not WAV, MP3"),
        (lambda path: path.write_bytes(WAV[:30]), "cut short"),
        (lambda path: soundfile.write(path, np.zeros(0), 16_000), "no audio"),
        (lambda path: soundfile.write(path, np.zeros(9), 1_000), "1000 Hz"),
        (lambda path: soundfile.write(path, np.full(9, np.nan), 16_000, "FLOAT"), "not a number"),
        (lambda path: soundfile.write(path, np.zeros(9), 8_000, "GSM610"), "convert it"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, make, cause):
    make(tmp_path / "bad.wav")
    with pytest.raises(InputError, match=rf"bad\.wav: .*{cause}"):
        read_audio(tmp_path / "bad.wav")


@pytest.mark.parametrize(("name", "tolerance"), [("a.WAV", 0.001), ("a.ogg", 0.4)])
def test_what_is_written_reads_back_in_libsndfile(tmp_path, name, tolerance):
    pcm = np.rint(SPEECH * 32768).astype(np.int16).tobytes()
    with write_audio(tmp_path / name) as write:
        write(pcm[:1000])
        write(pcm[1000:])
    assert error_of(soundfile.read(tmp_path / name, dtype="int16")[0].tobytes()) < tolerance


@pytest.mark.parametrize(("name", "cause"), [("notes.txt", "audio format"), ("no/a.wav", "No such file")])
def test_a_file_that_cannot_be_written_is_named_with_the_cause(tmp_path, name, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"), write_audio(tmp_path / name):
        pass
