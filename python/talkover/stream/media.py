"""Audio MIME types, and the way from each to mono 16-bit PCM and back."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from email.message import Message
from functools import lru_cache
from typing import Literal

from talkover._core import MediaDecoder, OggWriter, OpusEncoder, Resampler, opus_microseconds
from talkover.errors import InputError
from talkover.stream.chunk import Chunk

__all__ = [
    "AudioDecoder",
    "AudioEncoder",
    "AudioReader",
    "AudioType",
    "audio_type",
    "is_audio",
    "is_text",
    "opus_microseconds",
]

Kind = Literal["pcm", "mpeg", "opus", "ogg", "wav", "flac"]

_KINDS: dict[str, Kind] = {
    "audio/pcm": "pcm",
    "audio/l16": "pcm",
    "audio/mpeg": "mpeg",
    "audio/mp3": "mpeg",
    "audio/opus": "opus",
    "audio/ogg": "ogg",
    "audio/wav": "wav",
    "audio/wave": "wav",
    "audio/x-wav": "wav",
    "audio/vnd.wave": "wav",
    "audio/flac": "flac",
    "audio/x-flac": "flac",
}
# Hz. The rate of PCM whose type states none, and the rate that Opus is encoded at.
_SPEECH_RATE = 16_000
# Bytes of a chunk that take about a millisecond to decode. Larger ones leave the event loop.
_LARGE_PCM, _LARGE_COMPRESSED = 1 << 20, 8 << 10


@dataclass(frozen=True, slots=True)
class AudioType:
    """What a MIME type means. Two spellings of one type are equal. Only PCM needs a rate and channels."""

    kind: Kind
    rate: int = _SPEECH_RATE
    channels: int = 1

    def __str__(self) -> str:
        if self.kind == "pcm":
            return f"audio/L16;rate={self.rate};channels={self.channels}"
        return f"audio/{self.kind}"


@lru_cache(maxsize=256)
def _header(mime: str | None) -> tuple[str, dict[str, str]]:
    header = Message()
    header["content-type"] = mime or ""
    try:
        (name, _), *parameters = header.get_params() or [("", "")]
    except (TypeError, ValueError):  # from parameters that are continued, as in `rate*0=`, and out of order
        raise InputError(f"{mime!r} has malformed parameters") from None
    return name.lower(), dict(parameters)


@lru_cache(maxsize=256)
def is_audio(mime: str | None) -> bool:
    return _header(mime)[0].startswith("audio/")


def is_text(mime: str | None) -> bool:
    return _header(mime)[0] == "text/plain"


@lru_cache(maxsize=256)
def audio_type(mime: str | None) -> AudioType:
    """Case, spacing and the order of parameters do not matter. An illegal type raises `InputError`."""
    name, parameters = _header(mime)
    if name not in _KINDS:
        known = ", ".join(f"audio/{kind}" for kind in dict.fromkeys(_KINDS.values()))
        raise InputError(f"{mime!r} is not a known audio type; use one of {known}")
    if _KINDS[name] != "pcm":
        return AudioType(_KINDS[name])
    numbers = str(parameters.get("rate", _SPEECH_RATE)), str(parameters.get("channels", 1))
    if not all(number.isdecimal() and len(number) < 8 and int(number) for number in numbers):
        raise InputError(f"the rate and channels of {mime!r} must be positive whole numbers")
    return AudioType("pcm", *map(int, numbers))


class AudioDecoder:
    """Chunks of one stream in, mono PCM at `rate` out. Corrupt audio raises `InputError`.

    A chunk of `audio/opus` is one packet. Any other stream may be cut anywhere.
    """

    def __init__(self, mime: str | None, rate: int = _SPEECH_RATE) -> None:
        self.type = form = audio_type(mime)
        self._large = _LARGE_PCM if form.kind == "pcm" else _LARGE_COMPRESSED
        self.unchanged = form == AudioType("pcm", rate)
        """Whole samples would come out as they go in."""
        with self._naming_the_type():
            if form.kind == "pcm":
                self._decoder = MediaDecoder.pcm(form.channels, form.rate, rate)
            else:
                self._decoder = (MediaDecoder.opus if form.kind == "opus" else MediaDecoder.container)(rate)

    def decode(self, data: bytes, *, last: bool = False) -> bytes:
        """The audio that `data` completes. `last` adds the tail, and the next chunk starts a new stream."""
        if self.unchanged and not len(data) % 2:
            return data
        self.unchanged = False
        with self._naming_the_type():
            return self._decoder.decode(data, last)

    async def feed(self, data: bytes, *, last: bool = False) -> bytes:
        """`decode`, on a thread if the chunk is large. Once cancelled, the decoder is of no more use."""
        if len(data) < self._large:
            return self.decode(data, last=last)
        return await asyncio.to_thread(self.decode, data, last=last)

    @contextmanager
    def _naming_the_type(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"cannot decode the {self.type} stream: {error}") from None


class AudioReader:
    """The chunks of one route in, 16 kHz mono PCM out. The type may change from one chunk to the next."""

    def __init__(self) -> None:
        self._decoder: AudioDecoder | None = None
        self._mime: str | None = None

    def as_is(self, chunk: Chunk) -> bytes | None:
        """What `feed` would give, if that is just the chunk's part, as with a live microphone."""
        pcm, decoder = chunk.part, self._decoder
        same = decoder is not None and decoder.unchanged and chunk.mime == self._mime
        return pcm if same and type(pcm) is bytes and not len(pcm) % 2 else None

    async def feed(self, chunk: Chunk) -> bytes:
        """The whole samples that `chunk` completes. An EOS brings out what is held."""
        if not (chunk.part and isinstance(chunk.part, bytes)):
            return self._flush() if chunk.eos else b""
        tail = b""
        if self._decoder is None or (
            chunk.mime != self._mime and self._decoder.type != audio_type(chunk.mime)
        ):
            tail, self._decoder, self._mime = self._flush(), AudioDecoder(chunk.mime), chunk.mime
        return tail + await self._decoder.feed(chunk.part, last=chunk.eos)

    def _flush(self) -> bytes:
        return self._decoder.decode(b"", last=True) if self._decoder else b""


class AudioEncoder:
    """One stream of mono PCM at `rate` in; mono PCM, bare Opus or Ogg Opus out. Opus is wideband."""

    def __init__(self, mime: str, rate: int = _SPEECH_RATE) -> None:
        self.type = form = audio_type(mime)
        if form.kind not in ("pcm", "opus", "ogg") or form.channels != 1:
            raise InputError(f"cannot encode {form}; use mono audio/pcm, audio/opus or audio/ogg")
        self._resampler = Resampler(rate, form.rate)
        self._opus = None if form.kind == "pcm" else OpusEncoder("bare")
        self._ogg = OggWriter() if form.kind == "ogg" else None
        self._samples = 0

    def encode(self, pcm: bytes, *, last: bool = False) -> list[bytes]:
        """The chunks that `pcm` completes: for `audio/opus`, packets of 60 ms. `last` ends the stream."""
        pcm = self._resampler.process(pcm)
        if last:
            pcm += bytes(self._resampler.flush())
        if self._opus is None:
            return [pcm] if pcm else []
        packets = self._opus.encode(pcm) + (self._opus.flush() if last else [])
        if self._ogg is None:
            return packets
        self._samples += len(pcm) // 2
        pages = self._ogg.write(packets, self._samples if last else None)
        return [pages] if pages else []
