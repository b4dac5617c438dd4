"""The resampler from Python, beside soxr at its HQ setting."""

import numpy as np
import pytest
import soxr

from talkover._core import Resampler

LEVEL = 30_000
RESAMPLERS = {
    "talkover": lambda source, target: Resampler(source, target).process,
    "soxr": lambda source, target: soxr.ResampleStream(source, target, 1, "int16", "HQ").resample_chunk,
}


def spectrum_db(make, source, target, hz):
    """The output for a tone, in 2 Hz lines relative to the tone."""
    tone = np.rint(LEVEL * np.sin(2 * np.pi * hz * np.arange(source) / source)).astype(np.int16)
    settled = make(source, target)(tone)[target // 4 :][: target // 2]
    return 20 * np.log10(np.abs(np.fft.rfft(settled)) / (target / 4) / LEVEL + 1e-7)


def quality(make, source, target):
    """How far the passband is flat within 0.1 dB, and the loudest alias or image."""
    sagging = (hz for hz in range(5000, 8000, 50) if spectrum_db(make, source, target, hz)[hz // 2] < -0.1)
    passband = next(sagging) - 50
    levels = []
    for hz in range(8010 if source > target else 4010, source // 2, 190):
        # Rounding the tone leaves lines of its own, so look only where the filter's leaks fall.
        leak = abs(target - hz % target) if source > target else source - hz
        leak = min(leak, target - leak)
        levels.append(spectrum_db(make, source, target, hz)[leak // 2])
    return {"passband_hz": passband, "alias_db": round(max(levels))}


@pytest.mark.parametrize("name", RESAMPLERS)
@pytest.mark.parametrize("ms", [20, 200])
@pytest.mark.parametrize(
    ("source", "target"), [(24000, 16000), (48000, 16000), (16000, 24000), (22050, 16000)]
)
def test_resample(benchmark, source, target, ms, name):
    noise = np.random.default_rng(0).normal(0, 4000, 4 * source).astype(np.int16)
    chunks, process = np.split(noise, 4000 // ms), RESAMPLERS[name](source, target)
    held_ms = np.cumsum([ms - 1000 * len(process(chunk)) / target for chunk in chunks])
    benchmark.extra_info |= {"units": len(noise), "delay_ms": round(held_ms.mean(), 1)}
    if ms == 20:
        benchmark.extra_info |= quality(RESAMPLERS[name], source, target)
    output = benchmark(lambda: [process(chunk) for chunk in chunks])
    assert sum(map(len, output)) == pytest.approx(4 * target, rel=0.02)
