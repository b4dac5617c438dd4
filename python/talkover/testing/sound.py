"""What a simulator has for a voice and an ear. All audio is mono PCM16."""

from collections.abc import Iterator

import numpy as np

FRAME = 0.02  # s judged at a time
VOICED_RMS = 200  # about -44 dBFS: over a quiet room, under quiet speech
ONSET = 3  # voiced frames in a row that start an utterance: a click is shorter
DELTA_EVERY = 8  # voiced frames from one hypothesis to the next
DELTA_GROWTH = 3  # characters that each hypothesis adds: about the pace of English


def tone(seconds: float, rate: int = 16_000, hertz: float = 440) -> bytes:
    """A sine wave, which a simulator takes for speech."""
    phase = np.arange(round(seconds * rate)) * (2 * np.pi * hertz / rate)
    return bytes((8000 * np.sin(phase)).astype("<i2"))


def silence(seconds: float, rate: int = 16_000) -> bytes:
    return bytes(2 * round(seconds * rate))


class Ear:
    """Cuts a stream into frames and tells speech from silence by energy."""

    def __init__(self, rate: int) -> None:
        self._size = 2 * round(FRAME * rate)
        self._rest = b""

    def frames(self, pcm: bytes) -> Iterator[bool]:
        """For each frame that `pcm` completes, whether it is voiced."""
        pcm = self._rest + pcm
        whole = len(pcm) - len(pcm) % self._size
        self._rest = pcm[whole:]
        size = self._size // 2
        samples = np.frombuffer(pcm, "<i2", whole // 2).astype(np.float32)
        for at in range(0, len(samples), size):
            frame = samples[at : at + size]
            yield bool(frame.dot(frame) >= size * VOICED_RMS**2)
