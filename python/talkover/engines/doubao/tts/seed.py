"""Seed V2 TTS: text to a stock voice."""

from typing import Any

from pydantic import Field

from talkover.engines.doubao.client import Doubao
from talkover.engines.doubao.tts.base import Tts, TtsConfig
from talkover.errors import ConfigError

DEFAULT_SPEAKER = "zh_female_vv_uranus_bigtts"


class SeedTtsConfig(TtsConfig):
    resource_id: str = "seed-tts-2.0"
    emotion: str | None = None
    """Only some voices have any."""
    emotion_scale: int = Field(default=4, ge=1, le=5)

    def params(self) -> dict[str, Any]:
        params = super().params()
        if self.emotion:
            params["audio_params"] |= {"emotion": self.emotion, "emotion_scale": self.emotion_scale}
        return params


class SeedTts(Tts):
    def __init__(self, client: Doubao, speaker: str, config: SeedTtsConfig | None = None) -> None:
        if speaker.startswith("S_"):
            raise ConfigError(f"{speaker!r} is a cloned voice, which needs ICL TTS")
        super().__init__(client, speaker, config or SeedTtsConfig())
