"""Chunks, and the transformers that turn one stream of them into another."""

from collections.abc import AsyncGenerator, AsyncIterable
from dataclasses import dataclass, replace
from email.message import Message
from functools import lru_cache
from typing import Literal, Protocol

from talkover.errors import InputError

Role = Literal["user", "model"]
Label = Literal["transcript", "assistant", "history.user_audio"]

TEXT = "text/plain"
INTERRUPTED = "interrupted"
"""The `error` of an EOS that barge-in caused."""


@dataclass(slots=True)
class Chunk:
    """A piece of one route: an utterance, a turn or a reply.

    With a `part`, `bos` and `eos` mark the channel of that MIME type; without, the whole route.
    Transcript text is the whole hypothesis so far and replaces the last. Assistant text adds to it.
    """

    stream_id: str
    role: Role
    label: Label | None = None
    part: str | bytes | None = None
    mime: str | None = None
    bos: bool = False
    eos: bool = False
    error: str | None = None
    error_code: str | None = None
    retryable: bool = False
    segment: int | None = None
    """Set when the route's audio stays in Rust, as this segment of the call's playout."""
    input_id: str | None = None
    """In the library, the `stream_id` of the latest input that an adapter had begun when this route did."""
    span_ms: tuple[int, int] | None = None
    """Where an utterance starts and ends in the input's audio, if the stage knows."""


def checked(item: object) -> Chunk:
    """What a user's source yielded. A buffer is copied, since a microphone's is written again."""
    if not isinstance(item, Chunk):
        raise InputError(f"the source must yield Chunk objects, not {type(item).__name__}")
    part: object = item.part
    if part is None or isinstance(part, (bytes, str)):
        return item
    if isinstance(part, bytearray | memoryview):
        return replace(item, part=bytes(part))
    raise InputError(f"a chunk's part must be text, bytes or None, not {type(part).__name__}")


class Transformer(Protocol):
    """Each `transform` is one call with its own state. Cancelling or closing the output ends it."""

    def transform(self, source: AsyncIterable[Chunk]) -> AsyncGenerator[Chunk, None]: ...


def pcm_mime(rate: int) -> str:
    """The MIME type of mono 16-bit little-endian audio."""
    return f"audio/L16;rate={rate};channels=1"


@lru_cache(maxsize=64)
def pcm_rate(mime: str | None) -> int:
    """The sample rate that a mono PCM MIME type states, or 16000 where it states none."""
    header = Message()
    header["content-type"] = mime or ""
    rate = str(header.get_param("rate", "16000"))
    is_pcm = header.get_content_type() in ("audio/pcm", "audio/l16")
    if not is_pcm or not rate.isdecimal() or header.get_param("channels", "1") != "1":
        raise InputError(f"expected mono PCM such as {pcm_mime(16000)!r}, got {mime!r}")
    return int(rate)
