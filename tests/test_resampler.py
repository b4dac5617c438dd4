import itertools
import subprocess
import sys

import numpy as np
import pytest
import soxr

from talkover._core import Resampler
from talkover.errors import InputError

RATES = (8000, 11025, 16000, 22050, 24000, 32000, 44100, 48000)
PCM = np.random.default_rng(1).integers(-9000, 9000, 3200, dtype=np.int16)


def convert(audio, from_rate=24000, to_rate=16000):
    resampler = Resampler(from_rate, to_rate)
    parts = [resampler.process(audio), resampler.flush()]
    return b"".join(parts) if isinstance(parts[0], bytes) else np.concatenate(parts)


@pytest.mark.parametrize(("from_rate", "to_rate"), list(itertools.permutations(RATES, 2)))
def test_matches_soxr_in_the_pass_band(from_rate, to_rate):
    time = np.arange(from_rate // 5) / from_rate
    pitches = np.linspace(0.02, 0.84, 9) * min(from_rate, to_rate) / 2
    chord = (np.sin(2 * np.pi * np.outer(time, pitches)).mean(1) * np.hanning(len(time))).astype(np.float32)
    np.testing.assert_allclose(
        convert(chord, from_rate, to_rate), soxr.resample(chord, from_rate, to_rate), atol=0.005
    )


def test_output_and_tail_have_the_type_of_the_input():
    ints, floats = convert(PCM), convert(PCM.astype(np.float32) / 32768)
    assert (ints.dtype, floats.dtype) == (np.int16, np.float32)
    assert np.array_equal(ints, np.round(floats * 32768))
    for wrap in (bytes, bytearray, memoryview):
        assert convert(wrap(PCM.tobytes())) == ints.tobytes()
    assert Resampler(24000, 16000).flush() == b""


def test_strided_misaligned_and_read_only_arrays():
    misaligned = np.frombuffer(b"\0" + PCM.tobytes(), np.int16, offset=1)
    for view in (PCM[::2], PCM[::-1], misaligned):
        assert np.array_equal(convert(view), convert(view.copy()))


def test_equal_rates_pass_through():
    floats = np.array([1e-30, -3.5, 0.1], np.float32)
    assert np.array_equal(Resampler(16000, 16000).process(floats), floats)
    assert Resampler(16000, 16000).delay_ms == 0


def test_delay_ms_is_what_is_held_back():
    resampler = Resampler(48000, 16000)
    resampler.process(PCM)
    assert len(resampler.flush()) == pytest.approx(resampler.delay_ms * 16, abs=1)


def test_f3_odd_bytes_are_carried_over_but_not_into_the_next_reply():
    resampler, pcm = Resampler(24000, 16000), PCM.tobytes()
    for _ in range(2):
        pieces = [pcm[a:b] for a, b in itertools.pairwise([0, 4063, 5760, 5761, 6400])]
        out = b"".join(map(resampler.process, [*pieces, b"\x7f"])) + resampler.flush()
        assert out == convert(pcm)


@pytest.mark.parametrize("rate", [0, -16000, 383_999, 400_000, 2**40])
def test_an_unsupported_rate_is_named(rate):
    for rates in ((rate, 16000), (16000, rate)):
        with pytest.raises(InputError, match=f"rate {rate} Hz.*4000 to 48000"):
            Resampler(*rates)


@pytest.mark.parametrize(
    ("audio", "error", "cause"),
    [
        (np.zeros(9), TypeError, "float64"),
        (np.zeros(9, ">i2"), TypeError, ">i2"),
        (np.zeros((9, 2), np.int16), TypeError, "mono"),
        ("text", TypeError, "str"),
        (np.array([0, np.nan], np.float32), InputError, "NaN"),
        (np.array([np.inf], np.float32), InputError, "infinity"),
    ],
)
def test_bad_audio_is_refused_and_the_stream_goes_on(audio, error, cause):
    resampler = Resampler(24000, 16000)
    head = resampler.process(PCM)
    with pytest.raises(error, match=cause):
        resampler.process(audio)
    assert np.array_equal(np.concatenate([head, resampler.flush()]), convert(PCM))


def test_byte_buffers_do_not_import_numpy():
    script = """
import sys
from talkover._core import Resampler
resampler = Resampler(24000, 16000)
for wrap in (bytes, bytearray, memoryview):
    assert resampler.process(wrap(bytes(960))) and resampler.flush()
assert "numpy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
