"""Sound devices, as the 16 kHz mono PCM16 of a call."""

import asyncio
import threading
from contextlib import ExitStack
from typing import Any, Self

from talkover._core import Resampler
from talkover.client.audio import FRAME_SECONDS, RATE
from talkover.errors import ConfigError

# Hz. Nearly all hardware can run at it.
DEVICE_RATE = 48_000
# Microphone blocks that may wait for a stalled connection: 3 s. Later ones are dropped.
MAX_BLOCKS = 50


class Headset:
    """The default microphone and speaker."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._blocks: asyncio.Queue[bytes] = asyncio.Queue(MAX_BLOCKS)
        self._from_microphone = Resampler(DEVICE_RATE, RATE)
        self._to_speaker = Resampler(RATE, DEVICE_RATE)
        self._unplayed = bytearray()
        self._lock = threading.Lock()
        self._listening = False

    def __enter__(self) -> Self:
        try:
            import sounddevice
        except ImportError as error:
            raise ConfigError("the microphone needs: pip install 'talkover[mic]'; or use --wav") from error
        except OSError as error:
            raise ConfigError(
                "the microphone needs PortAudio (libportaudio2 on Debian); or use --wav"
            ) from error
        form = {"samplerate": DEVICE_RATE, "channels": 1, "dtype": "int16"}
        block = round(DEVICE_RATE * FRAME_SECONDS)
        try:
            with ExitStack() as stack:
                stack.enter_context(
                    sounddevice.RawInputStream(**form, blocksize=block, callback=self._capture)
                )
                stack.enter_context(sounddevice.RawOutputStream(**form, callback=self._render))
                self._streams = stack.pop_all()
        except sounddevice.PortAudioError as error:
            raise ConfigError(f"cannot open a microphone and a speaker ({error}); or use --wav") from error
        return self

    def __exit__(self, *_: object) -> None:
        self._streams.close()

    async def listen(self) -> bytes:
        """The next block. Sound from before the first call is dropped: sent late, it would be delay."""
        self._listening = True
        return self._from_microphone.process(await self._blocks.get())

    def play(self, pcm: bytes) -> None:
        with self._lock:
            self._unplayed += self._to_speaker.process(pcm)

    def hush(self) -> None:
        with self._lock:
            self._unplayed.clear()

    # PortAudio calls these two on threads of its own.

    def _capture(self, block: Any, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._keep, bytes(block))

    def _render(self, block: Any, *_: object) -> None:
        with self._lock:
            block[:] = self._unplayed[: len(block)].ljust(len(block), b"\0")
            del self._unplayed[: len(block)]

    def _keep(self, block: bytes) -> None:
        if self._listening and not self._blocks.full():
            self._blocks.put_nowait(block)
