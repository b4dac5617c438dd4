"""PCM on its way into and out of AUDIO frames."""

import asyncio
import time

import numpy as np
from numpy.typing import NDArray

from talkover._core import OpusEncoder
from talkover.errors import InputError
from talkover.frames import Codec

RATE = 16_000
# The frame that the protocol advises, and the only one that it allows for Opus: 60 ms.
FRAME_SECONDS = 0.06
FRAME_BYTES = 1920


def to_bytes(audio: bytes | NDArray[np.int16]) -> bytes:
    if not isinstance(audio, np.ndarray):
        return audio
    if audio.dtype != np.int16 or audio.ndim != 1:
        raise InputError(f"audio must be mono int16; got {audio.dtype} of shape {audio.shape}")
    return audio.tobytes()


class Samples:
    """Carries a byte over when PCM is cut inside a sample."""

    def __init__(self) -> None:
        self._odd_byte = b""

    def whole(self, pcm: bytes) -> bytes:
        pcm = self._odd_byte + pcm
        end = len(pcm) & ~1
        self._odd_byte = pcm[end:]
        return pcm[:end]


class Uplink:
    def __init__(self, codec: Codec) -> None:
        self._encoder = OpusEncoder() if codec == "opus" else None
        self._samples = Samples()
        self._due = 0.0

    def encode(self, pcm: bytes) -> list[bytes]:
        """The payloads for at most one frame of audio. What cannot be sent yet is kept."""
        if self._encoder:
            return self._encoder.encode(pcm)
        pcm = self._samples.whole(pcm)
        return [pcm] if pcm else []

    def flush(self) -> list[bytes]:
        """The last payloads of a turn. Nothing is kept for the next."""
        self._samples = Samples()
        return self._encoder.flush() if self._encoder else []

    async def pace(self, pcm: bytes) -> None:
        """Wait until a microphone would have captured `pcm`. Lateness does not add up."""
        now = time.monotonic()
        if now - self._due > FRAME_SECONDS:
            self._due = now
        self._due += len(pcm) / 2 / RATE
        await asyncio.sleep(self._due - now)
