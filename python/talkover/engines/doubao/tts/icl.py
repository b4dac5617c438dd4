"""ICL V2 TTS: text to a cloned voice."""

from typing import Any, Literal

from talkover.engines.doubao.client import Doubao
from talkover.engines.doubao.tts.base import Tts, TtsConfig
from talkover.errors import ConfigError


class IclTtsConfig(TtsConfig):
    resource_id: str = "seed-icl-2.0"
    model: Literal["seed-tts-2.0-standard", "seed-tts-2.0-expressive"] | None = None
    """Unset leaves the choice to the service."""

    def params(self) -> dict[str, Any]:
        return super().params() | ({"model": self.model} if self.model else {})


class IclTts(Tts):
    def __init__(self, client: Doubao, speaker: str, config: IclTtsConfig | None = None) -> None:
        if speaker.endswith("_bigtts"):
            raise ConfigError(f"{speaker!r} is a stock voice, which needs Seed TTS")
        super().__init__(client, speaker, config or IclTtsConfig())
