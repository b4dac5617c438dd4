"""Audio files, as 16 kHz mono PCM16."""

from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from talkover._core import Resampler
from talkover.errors import InputError

RATE = 16_000
# Hz. The resampler goes no higher, so studio rates are halved until they fit.
MAX_RATE = 48_000


def read_audio(path: Path) -> bytes:
    """Any file that libsndfile reads, mixed down and resampled."""
    try:
        with path.open("rb") as file:
            channels, rate = soundfile.read(file.fileno(), dtype="float32", always_2d=True, closefd=False)
        if not len(channels):
            raise InputError("it holds no audio")
        samples = np.nan_to_num(channels.mean(axis=1))
        while rate > MAX_RATE and rate % 2 == 0:
            samples, rate = _resample(samples, MAX_RATE, MAX_RATE // 2), rate // 2
        samples = _resample(samples, rate, RATE)
    except (OSError, soundfile.LibsndfileError, InputError) as error:
        raise InputError(f"cannot read {path}: {cause(error)}") from error
    return np.rint(samples * 32768).clip(-32768, 32767).astype(np.int16).tobytes()


def _resample(samples: NDArray[np.float32], from_rate: int, to_rate: int) -> NDArray[np.float32]:
    resampler = Resampler(from_rate, to_rate)
    return np.concatenate([resampler.process(samples), resampler.flush()])


def cause(error: Exception) -> object:
    return getattr(error, "strerror", None) or getattr(error, "error_string", error)
