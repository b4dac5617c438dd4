"""The Rust extension. Its public parts are exported by `talkover.audio` and `talkover.frames`."""

from collections.abc import Callable, Sequence
from socket import socket
from typing import Any, Literal, Self, TypeAlias, final, overload

import numpy as np
from _typeshed import HasFileno
from numpy.typing import NDArray
from typing_extensions import disjoint_base

__all__ = [
    "Call",
    "Dialect",
    "Ended",
    "FrameParser",
    "MediaDecoder",
    "MediaReader",
    "OggWriter",
    "OpusDecoder",
    "OpusEncoder",
    "Pacer",
    "Resampler",
    "Ring",
    "Runtime",
    "Tls",
    "VoiceDetector",
    "decode_envelope",
    "decode_protobuf",
    "encode_envelope",
    "encode_frame",
    "encode_image",
    "encode_protobuf",
    "opus_microseconds",
    "run_load",
]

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

def opus_microseconds(packet: bytes, /) -> int:
    """How long a bare Opus packet plays."""

@final
class MediaDecoder:
    """Chunks to mono PCM16 at `rate`."""

    @staticmethod
    def pcm(channels: int, from_rate: int, rate: int) -> MediaDecoder: ...
    @staticmethod
    def opus(rate: int) -> MediaDecoder: ...
    @staticmethod
    def container(rate: int) -> MediaDecoder: ...
    def decode(self, data: _Bytes, /, last: bool = False) -> bytes: ...

@final
class MediaReader:
    """An open file or pipe to mono PCM16 at `rate`. It reads through a copy of the descriptor."""

    def __new__(cls, file: HasFileno, rate: int, ahead: bool = False) -> Self: ...
    def read(self, samples: int, /) -> bytes:
        """At least this many samples, or all that remain. An error comes after the audio before it."""

@final
class OggWriter:
    def __new__(cls) -> Self: ...
    def write(self, packets: list[bytes], /, samples: int | None = None) -> bytes:
        """Pages of `OpusEncoder`'s bare packets. `samples`, the length of all the sound, ends the stream."""

def run_load(plan: str, report: Callable[[str], None]) -> str:
    """Run a JSON load plan without the GIL and return JSON results. `report` gets JSON progress."""

@final
class Ended:
    """The last word on a segment. Lengths are in samples at 16 kHz."""

    @property
    def segment(self) -> int: ...
    @property
    def outcome(self) -> Literal["played", "retired", "broken"]:
        """`broken`: its source fell silent, or over 11 minutes were waiting. What had come was played."""
    @property
    def sent(self) -> int: ...
    @property
    def received(self) -> int: ...
    @property
    def marks(self) -> int:
        """How many of its marks went out. The others never will."""

@final
class Pacer:
    """Cuts replies of 16 kHz PCM16 into frames on absolute deadlines. Times are seconds on your clock."""

    def __new__(cls, start: float, frame_ms: int = 100) -> Self: ...
    @property
    def deadline(self) -> float:
        """When the next frame is due."""
    def open(self) -> int:
        """A new segment, to play after the earlier ones. Naming one that has ended does nothing."""
    def push(self, segment: int, audio: _Pcm) -> None: ...
    def mark(self, segment: int, label: str) -> None:
        """Have `poll` give `label` after the audio pushed so far."""
    def close(self, segment: int) -> None: ...
    def retire(self, segment: int) -> Ended | None:
        """Drop the rest of a segment."""
    def poll(self, now: float) -> list[bytes | str | Ended]:
        """The frames that are due, silence included, with the marks and ends among them."""

@final
class Ring:
    """PCM16 bounded in bytes. Past the bound the oldest samples are dropped."""

    def __new__(cls, capacity: int) -> Self: ...
    def push(self, audio: _Pcm) -> None: ...
    def pop(self, size: int | None = None) -> bytes:
        """Up to `size` bytes of whole samples, oldest first."""
    @property
    def dropped(self) -> int:
        """Bytes lost to the bound so far."""
    def __len__(self) -> int: ...

@final
class Runtime:
    """Shard threads. `talkover.stream.line.Switchboard` joins them to an event loop.

    With `None` there is one shard, for calls without a device. Commands and `events` do its work on the
    caller's thread, and its own thread only keeps the deadlines.
    """

    def __new__(cls, shards: int | None) -> Self: ...
    def fileno(self) -> int:
        """Readable while `events` has something to do."""
    def events(self) -> list[tuple[int, str, tuple[Any, ...]]]:
        """For each event its call, the name of its handler on `Line`, and the arguments."""
    def loads(self) -> list[float]:
        """For each shard, the share of the last second that it worked."""
    def lateness(self) -> tuple[list[float], list[int], float]:
        """How late deadlines were met: the buckets' bounds in seconds, their counts, and the sum."""
    def is_running(self) -> bool: ...
    def stop(self) -> None: ...

@final
class Tls:
    """The trusted roots, as they are on disk now."""

    def __new__(cls) -> Self: ...

@final
class Dialect:
    """What the shards know of a provider's events. `rust/core/src/provider/dialect.rs` has the fields."""

    def __new__(
        cls,
        *,
        framing: Literal["json", "envelope", "protobuf"] = "json",
        kinds: Sequence[tuple[str, str]] = ...,
        audio_key: str = ...,
        reply_key: str = ...,
        question_key: str = ...,
        utterance_key: str = ...,
        rate: int = ...,
        uplink_rate: int = ...,
        packet_ms: int = 20,
        paced: bool = True,
        fills: bool = True,
        append: tuple[bytes, bytes] = ...,
        cancel: bytes = ...,
        cancel_on_speech: bool = False,
        stall_ms: int = 10_000,
    ) -> Self:
        """Both rates default to 16000. Without `kinds`, every message goes to Python."""

def encode_envelope(
    kind: int, payload: bytes, event: int | None, id: str, sequence: int | None, last: bool, code: int | None
) -> bytes: ...
def decode_envelope(message: bytes) -> tuple[int, bytes, int | None, str, int | None, bool, int | None]:
    """The arguments of `encode_envelope`. Raises `ValueError`."""

def encode_protobuf(fields: Sequence[tuple[int, int | bytes]]) -> bytes: ...
def decode_protobuf(message: bytes) -> list[tuple[int, int | bytes]]:
    """Each field's number and value; a float comes as its bytes. Raises `ValueError`."""

@disjoint_base
class Call:
    """Queues commands for one call, in order. `rust/core/src/call/command.rs` says what each does."""

    def __new__(
        cls,
        runtime: Runtime,
        device: socket | None = None,
        upgrade: bytes | None = None,
        messages: bool = False,
    ) -> Self:
        """Takes over `device`. With `upgrade`, the answer to its request, it speaks WebSocket."""
    @property
    def id(self) -> int: ...
    def authenticate(
        self,
        *,
        opus_up: bool,
        opus_down: _OpusForm | None,
        complexity: int | None,
        turns: bool,
        idle_s: float,
    ) -> None: ...
    def resume(self) -> None: ...
    def accept(self, task: bytes | None) -> None: ...
    def ignore(self, task: bytes) -> None: ...
    def close_mic(self) -> None: ...
    def open_mic(self) -> None: ...
    def open_mic_for_utterance(self, silence_ms: int) -> None: ...
    def open_mic_on_speech(self) -> None: ...
    def tap_mic(self) -> None: ...
    def hear(self, audio: _Pcm) -> None: ...
    def discard_mic(self) -> None: ...
    def probe(self, number: int) -> None: ...
    def await_room(self, size: int) -> None: ...
    def stream(self, task: bytes, frame_ms: int) -> None: ...
    def burst(self, task: bytes) -> None: ...
    def spurts(self, *, version: int, complexity: int | None, opening: bytes, closing: bytes) -> None: ...
    def send(self, kind: int, task: bytes, payload: bytes) -> None: ...
    def close_device(self) -> None: ...
    def open_segment(self, segment: int) -> None: ...
    def play(self, segment: int, audio: _Pcm, rate: int) -> None: ...
    def close_segment(self, segment: int) -> None: ...
    def mark(
        self, segment: int, first: int, marks: Sequence[tuple[int, tuple[int, bytes, bytes]]]
    ) -> None: ...
    def admit(self, segment: int) -> None: ...
    def retire(self, segment: int) -> None: ...
    def interrupt(self) -> None: ...
    def hold_replies(self, hold: bool) -> None: ...
    def pause_on_speech(self, on: bool) -> None: ...
    def speech_judged(self) -> None: ...
    def allow_barge_in(self, allow: bool) -> None: ...
    def connect(
        self, epoch: int, socket: socket, tls: tuple[Tls, str] | None, dialect: Dialect, request: bytes
    ) -> None: ...
    def take_link(self, epoch: int, other: Call) -> None: ...
    def start_uplink(self) -> None: ...
    def stop_uplink(self) -> None: ...
    def pause_uplink(self) -> None: ...
    def tell(self, message: bytes) -> None: ...
    def tell_after_audio(self, message: bytes) -> None: ...
    def expect_reply(self) -> None: ...
    def inject(self, audio: _Pcm, commit: bytes, capacity: int, pause_ms: int) -> None: ...
    def close_link(self) -> None: ...
    def release(self) -> None: ...
