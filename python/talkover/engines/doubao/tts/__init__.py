"""Doubao TTS. Stock voices and cloned ones share a protocol, over a WebSocket or HTTP."""

from talkover.engines.doubao.tts.icl import IclTts, IclTtsConfig
from talkover.engines.doubao.tts.seed import SeedTts, SeedTtsConfig

__all__ = ["IclTts", "IclTtsConfig", "SeedTts", "SeedTtsConfig"]
