"""A scripted reply as a service would send it: encoded, and in pieces."""

import io
import math
from functools import lru_cache
from random import Random
from typing import Any

import numpy as np

from talkover._core import Resampler
from talkover.errors import ConfigError
from talkover.testing.script import Reply
from talkover.testing.sound import silence, tone

RATE = 24_000  # Hz of a script's audio
CHARACTER = 0.06  # s of tone for each character: about the pace of English
PIECE = (0.04, 0.4)  # s of audio in a message, least and most
TEXT_PIECE = 6  # characters in a text delta
KEPT = 32  # sounds kept ready, so that a benchmark pays for each only once
FILES = {
    "ogg_opus": ("OGG", "OPUS"),
    "mp3": ("MP3", "MPEG_LAYER_III"),
    "wav": ("WAV", "PCM_16"),
    "pcmu": ("RAW", "ULAW"),
    "pcma": ("RAW", "ALAW"),
}


def render(reply: Reply, lead_in: float = 0) -> bytes:
    """The reply's sound, as PCM16 at `RATE`."""
    if reply.audio is not None:
        return bytes(reply.audio)
    return _hum(len(reply.text) * CHARACTER if reply.seconds is None else reply.seconds, lead_in)


def deltas(text: str) -> list[str]:
    return [text[at : at + TEXT_PIECE] for at in range(0, len(text), TEXT_PIECE)]


def pieces(pcm: bytes, encoding: str, rate: int, random: Random, odd: bool) -> list[tuple[bytes, float]]:
    """Encode `pcm` and cut it into messages, each with its length in seconds. `odd` cuts inside samples.

    `encoding` is "float" or a key of `FILES`; any other is PCM16.
    """
    if not pcm:
        return []
    data = _encode(pcm, encoding, rate)
    bytes_a_second = len(data) / (len(pcm) / 2 / RATE)
    cut, at = [], 0
    while at < len(data):
        piece = data[at : at + 4 * math.ceil(random.uniform(*PIECE) * bytes_a_second / 4) + odd]
        cut.append((piece, len(piece) / bytes_a_second))
        at += len(piece)
    return cut


@lru_cache(KEPT)
def _hum(seconds: float, lead_in: float) -> bytes:
    return silence(lead_in, RATE) + tone(seconds, RATE)


@lru_cache(KEPT)
def _encode(pcm: bytes, encoding: str, rate: int) -> bytes:
    if encoding == "ogg_opus":
        rate = RATE  # Opus has no rate of its own
    if rate != RATE:
        resampler = Resampler(RATE, rate)
        pcm = resampler.process(pcm) + bytes(resampler.flush())
    samples = np.frombuffer(pcm, "<i2")
    if encoding == "float":
        return bytes((samples / 32768).astype("<f4"))
    if encoding not in FILES:
        return pcm
    file = io.BytesIO()
    codecs().write(file, samples, rate, format=FILES[encoding][0], subtype=FILES[encoding][1])
    return file.getvalue()


def codecs() -> Any:
    """libsndfile, which only formats other than PCM need."""
    try:
        import soundfile
    except ImportError:
        raise ConfigError("simulating MP3, Ogg, WAV or G.711 needs talkover's `testing` extra") from None
    return soundfile
