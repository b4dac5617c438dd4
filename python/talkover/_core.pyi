"""The Rust extension. Its public parts are exported by `talkover.audio` and `talkover.frames`."""

from collections.abc import Callable
from typing import Literal, Self, TypeAlias, final, overload

import numpy as np
from numpy.typing import NDArray

_Bytes: TypeAlias = bytes | bytearray | memoryview
_Pcm: TypeAlias = _Bytes | NDArray[np.int16]
_Codec: TypeAlias = Literal["pcm", "opus"]
_OpusForm: TypeAlias = Literal["big-endian", "little-endian", "bare"]

@final
class FrameParser:
    """Cuts a byte stream into `(type, task_id, seq, payload)` frames, in linear time."""

    def __new__(
        cls, direction: Literal["up", "down"] = "up", codec: _Codec = "pcm", max_payload: int = 262144
    ) -> Self: ...
    def feed(self, data: _Bytes, /) -> list[tuple[int, bytes, int, bytes]]:
        """The frames that `data` completes. Raises `ValueError` past `max_payload`."""
    @property
    def discarded(self) -> int:
        """Bytes skipped so far that belonged to no known frame."""

def encode_frame(
    type: int, task_id: bytes | str, seq: int, payload: _Pcm | str = b"", codec: _Codec = "pcm"
) -> bytes:
    """One frame, with any end marker inside the payload repaired as its type demands."""

def encode_image(task_id: bytes | str, jpeg: _Bytes) -> list[bytes]:
    """The uplink IMAGE frames of one JPEG."""

@final
class Resampler:
    """Streaming mono resampler. Output has the type of the input, and is aligned with it."""

    def __new__(cls, from_rate: int, to_rate: int) -> Self: ...
    @overload
    def process(self, audio: _Bytes, /) -> bytes: ...
    @overload
    def process(self, audio: NDArray[np.int16], /) -> NDArray[np.int16]: ...
    @overload
    def process(self, audio: NDArray[np.float32], /) -> NDArray[np.float32]: ...
    def flush(self) -> bytes | NDArray[np.int16] | NDArray[np.float32]:
        """The held tail, in the type of the last input. The next input starts a new stream."""
    @property
    def delay_ms(self) -> float:
        """The most audio that is held back."""

@final
class VoiceDetector:
    """Finds utterances in 16 kHz PCM16."""

    def __new__(cls, silence_ms: int = 700) -> Self: ...
    def feed(self, audio: _Pcm, /) -> list[tuple[bool, int]]:
        """`(speaking, sample)` for each change: where in the stream speech began or ended."""
    def reset(self) -> None:
        """End any utterance unreported, and keep what was learnt of the noise."""
    @property
    def speaking(self) -> bool: ...
    @property
    def quiet_ms(self) -> int:
        """How long ago speech was last heard, within an utterance."""

@final
class OpusEncoder:
    """16 kHz PCM16 to AUDIO_FRAME payloads of one 60 ms packet each."""

    def __new__(cls, form: _OpusForm = "big-endian", complexity: int | None = None) -> Self: ...
    def encode(self, audio: _Pcm, /) -> list[bytes]: ...
    def flush(self) -> list[bytes]:
        """What is left, padded with silence."""

@final
class OpusDecoder:
    """AUDIO_FRAME payloads to 16 kHz PCM16. The first payload shows how packets are packed."""

    def __new__(cls) -> Self: ...
    def decode(self, payload: _Bytes, /) -> bytes: ...
    @property
    def concealed(self) -> int:
        """Corrupt packets so far."""

def run_load(plan: str, report: Callable[[str], None]) -> str:
    """Run a JSON load plan without the GIL and return JSON results. `report` gets JSON progress."""
