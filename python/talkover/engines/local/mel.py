"""The log-mel spectrogram that Whisper was trained on."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from talkover.engines.cascade.audio import RATE

FFT = 400
HOP = 160
"""Samples: a 25 ms window every 10 ms."""

_HANN = np.hanning(FFT + 1)[:-1]
_FLOOR = 1e-10


@cache
def _filters(bands: int) -> NDArray[np.float64]:
    """Triangles of equal area on Slaney's scale: linear up to 1 kHz, which is mel 15, then logarithmic."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bands + 2)
    edges = np.where(mels < 15, mels * 200 / 3, 1000 * np.exp(step * (mels - 15)))
    hertz = np.fft.rfftfreq(FFT, 1 / RATE)
    triangles = (edges[band : band + 3] for band in range(bands))
    return np.array([np.interp(hertz, at, [0, 2 / (at[2] - at[0]), 0]) for at in triangles])


def log_mel(pcm: bytes, bands: int, seconds: int) -> NDArray[np.float32]:
    """Features of shape (1, bands, frames) for 16 kHz `pcm`, padded with silence to `seconds`."""
    samples = np.pad(np.frombuffer(pcm, "<i2") / 32768, (0, FFT))
    windows = sliding_window_view(np.pad(samples, (FFT // 2, 0), "reflect"), FFT)[::HOP]
    power = np.full((bands, seconds * RATE // HOP), _FLOOR)
    spectrum = np.abs(np.fft.rfft(windows[: power.shape[1]] * _HANN)) ** 2
    # Not `@`: BLAS would leave threads spinning on the cores that the model is about to need.
    power[:, : len(spectrum)] = np.einsum("bf,tf->bt", _filters(bands), spectrum).clip(_FLOOR)
    level = np.log10(power)
    features: NDArray[np.float32] = ((level.clip(level.max() - 8) + 4) / 4).astype(np.float32)
    return features[np.newaxis]
