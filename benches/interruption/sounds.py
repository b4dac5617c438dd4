"""Synthetic voices, noises and rooms, as floats at 16 kHz. Nothing here is a recording."""

import hashlib
import io
import subprocess
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import soundfile
from numpy.random import Generator
from numpy.typing import NDArray

from talkover.audio import Resampler

if TYPE_CHECKING:
    from piper import PiperVoice

Sound = NDArray[np.float64]
RATE = 16_000
CACHE = Path(__file__).resolve().parents[2] / "target/interruption"
EDGE_DB = -25
"""A sound begins where it first comes this close to its loudest 10 ms."""


def samples(seconds: float) -> int:
    return round(seconds * RATE)


def at_level(sound: Sound, dbfs: float) -> Sound:
    return np.asarray(sound * 10 ** (dbfs / 20) / np.sqrt(np.mean(sound**2)))


def powers(sound: Sound) -> Sound:
    """Of each 10 ms."""
    return np.asarray(np.mean(sound[: len(sound) // 160 * 160].reshape(-1, 160) ** 2, axis=1))


def trimmed(sound: Sound) -> Sound:
    power = powers(sound)
    heard = np.flatnonzero(power > power.max() * 10 ** (EDGE_DB / 10))
    return sound[160 * heard[0] : 160 * (heard[-1] + 3)]


def speak(voice: str, text: str, pace: float = 1.0) -> Sound:
    """`voice` is Piper's, or `espeak:` and one of espeak-ng's. Phonemes go in `[[ ]]`."""
    path = CACHE / f"{hashlib.sha256(repr((voice, text, pace)).encode()).hexdigest()[:16]}.npy"
    if not path.exists():
        espeak = voice.removeprefix("espeak:")
        audio, rate = _espeak(espeak, text, pace) if espeak != voice else _piper(voice, text, pace)
        resampler = Resampler(rate, RATE)
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, resampler.process(np.pad(audio, (0, rate // 10))))
    return trimmed(np.load(path).astype(np.float64))


def _espeak(voice: str, text: str, pace: float) -> tuple[NDArray[np.float32], int]:
    argv = ["espeak-ng", "--stdout", "-v", voice, "-s", str(round(165 * pace)), text]
    wav = subprocess.run(argv, check=True, capture_output=True).stdout
    audio, rate = soundfile.read(io.BytesIO(wav), dtype="float32")
    return audio, rate


def _piper(voice: str, text: str, pace: float) -> tuple[NDArray[np.float32], int]:
    from piper import SynthesisConfig

    # Piper's own noise cannot be seeded, so it is turned off.
    config = SynthesisConfig(length_scale=1 / pace, noise_scale=0, noise_w_scale=0)
    parts = list(_loaded(voice).synthesize(text, config))
    return np.concatenate([part.audio_float_array for part in parts]), parts[0].sample_rate


@cache
def _loaded(voice: str) -> "PiperVoice":
    from talkover.engines.local.piper import _load

    return _load(voice, threads=1)


def _shaped(sound: Sound, gain: Sound) -> Sound:
    return np.fft.irfft(np.fft.rfft(sound) * gain, len(sound))


def _hertz(length: int) -> Sound:
    return np.fft.rfftfreq(length, 1 / RATE).astype(np.float64)


def cough(rng: Generator) -> Sound:
    """One to three bursts of breath through a vocal tract. Half end in a rough grunt."""
    bursts = []
    for _ in range(rng.integers(1, 4)):
        time = np.arange(samples(rng.uniform(0.25, 0.4))) / RATE
        source = rng.normal(size=len(time)) * np.minimum(time / 0.008, 1) * np.exp(-time / 0.07)
        if rng.random() < 0.5:
            pulses = rng.uniform(0.13, 0.2) + np.cumsum(rng.normal(1, 0.15, 14)) / rng.uniform(180, 350)
            source[np.minimum(pulses * RATE, len(time) - 1).astype(int)] += 2.5 * np.hanning(14)
        hertz = _hertz(len(time))
        formants = rng.uniform((400, 1200, 2300), (800, 1800, 3000))
        bursts.append(_shaped(source, np.sum([1 / np.hypot(1, (hertz - f) / 120) for f in formants], axis=0)))
    return np.concatenate(bursts)


def door(rng: Generator) -> Sound:
    """A slam, or up to three knocks: a click that sets a panel ringing."""
    time = np.arange(samples(rng.uniform(0.18, 0.5))) / RATE
    ring = rng.uniform(0.02, 0.1)
    modes = (
        rng.uniform(0.3, 1) * np.sin(2 * np.pi * f * time) * np.exp(-time / ring * (f / 200) ** 0.5)
        for f in rng.uniform(70, 900, 8)
    )
    knock = sum(modes, 2 * rng.normal(size=len(time)) * np.exp(-time / 0.01))
    return np.tile(knock * np.linspace(1, 0, len(time)), rng.integers(1, 4))


def steady(rng: Generator, seconds: float) -> Sound:
    """Hiss, rumble or something between, half the time with a motor's hum."""
    time = np.arange(samples(seconds)) / RATE
    slope = np.maximum(_hertz(len(time)), 50) ** -rng.uniform(0, 1)
    noise, mains = at_level(_shaped(rng.normal(size=len(time)), slope), 0), rng.choice([50, 60, 100, 120])
    hum = np.sum([np.sin(2 * np.pi * mains * k * time + k * k) / k for k in range(1, 12)], axis=0)
    return np.asarray(noise + hum * rng.integers(2))


def room(rng: Generator) -> Sound:
    """The impulse response of a small loudspeaker, a few walls and 0.15 to 0.4 s of reverberation."""
    time = np.arange(samples(0.25)) / RATE
    response = rng.normal(size=len(time)) * 10 ** (-3 * time / rng.uniform(0.15, 0.4))
    response *= 10 ** (rng.uniform(-15, -6) / 20) / np.linalg.norm(response)
    response[0] = 1
    response[rng.integers(16, 320, 3)] += rng.uniform(-0.4, 0.4, 3)
    return convolved(response, np.array([1, -rng.uniform(0, 0.9)]))


def convolved(sound: Sound, response: Sound) -> Sound:
    length = len(sound) + len(response) - 1
    size = 1 << length.bit_length()
    return np.fft.irfft(np.fft.rfft(sound, size) * np.fft.rfft(response, size))[:length]
