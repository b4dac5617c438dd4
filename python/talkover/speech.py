"""The speech library: `async for chunk in adapter.transform(source)`. See docs/engines.md."""

from talkover.agent.toolkit import Toolkit
from talkover.engines.doubao.asr import AsrConfig, StreamingAsr
from talkover.engines.doubao.ast import Ast, AstConfig
from talkover.engines.doubao.client import Doubao
from talkover.engines.doubao.dialogue import Dialogue, DialogueConfig
from talkover.engines.doubao.duplex import Duplex, DuplexConfig
from talkover.engines.doubao.tts import IclTts, IclTtsConfig, SeedTts, SeedTtsConfig
from talkover.engines.openai.realtime import OpenAIRealtime, OpenAIRealtimeConfig
from talkover.stream import INTERRUPTED, TEXT, Chunk

__all__ = [
    "INTERRUPTED",
    "TEXT",
    "AsrConfig",
    "Ast",
    "AstConfig",
    "Chunk",
    "Dialogue",
    "DialogueConfig",
    "Doubao",
    "Duplex",
    "DuplexConfig",
    "IclTts",
    "IclTtsConfig",
    "OpenAIRealtime",
    "OpenAIRealtimeConfig",
    "SeedTts",
    "SeedTtsConfig",
    "StreamingAsr",
    "Toolkit",
]
