"""The cascade with Doubao's recognition and voices. Either stage can be the local one instead."""

from typing import Literal

from pydantic import field_validator

from talkover.engines.doubao.asr import AsrConfig, StreamingAsr
from talkover.engines.doubao.client import Doubao
from talkover.engines.doubao.tts import IclTts, IclTtsConfig, SeedTts, SeedTtsConfig
from talkover.engines.doubao.tts.base import TtsConfig
from talkover.engines.doubao.tts.seed import DEFAULT_SPEAKER
from talkover.engines.local.config import LocalConfig
from talkover.engines.local.engine import LocalEngine
from talkover.stream.chunk import Transformer


class DoubaoCascadeConfig(Doubao, LocalConfig):
    """The `[cascade]` table: an account, the keys of `[local]`, and these."""

    recognizer: Literal["doubao", "local"] = "doubao"
    voice: Literal["seed", "icl", "local"] = "seed"
    speaker: str = DEFAULT_SPEAKER
    tts_base_url: str | None = None
    """Where TTS is, if not at `base_url`."""
    asr: AsrConfig = AsrConfig()
    seed: SeedTtsConfig = SeedTtsConfig()
    icl: IclTtsConfig = IclTtsConfig()

    @field_validator("tts_base_url")
    @classmethod
    def _is_another_web_address(cls, url: str | None) -> str | None:
        return url and cls._is_web_address(url)

    @field_validator("seed", "icl")
    @classmethod
    def _is_pcm(cls, config: TtsConfig) -> TtsConfig:
        if config.format != "pcm":
            raise ValueError("a cascade's voice must give pcm")
        return config


class DoubaoCascade(LocalEngine):
    """It needs the `local` extra only for a local stage, or if no `llm_url` is set."""

    config: DoubaoCascadeConfig

    def __init__(self, config: DoubaoCascadeConfig | None = None) -> None:
        super().__init__(config or DoubaoCascadeConfig())

    def load_voice(self) -> Transformer:
        config = self.config
        if config.voice == "local":
            return super().load_voice()
        client = config.model_copy(update={"base_url": config.tts_base_url or config.base_url})
        client.check("tts")
        voice = (
            IclTts(client, config.speaker, config.icl)
            if config.voice == "icl"
            else SeedTts(client, config.speaker, config.seed)
        ).pooled()
        self._cleanup.push_async_callback(voice.aclose)
        return voice

    def load_recognizer(self, language: str | None = None) -> Transformer:
        if self.config.recognizer == "local":
            return super().load_recognizer(language)
        self.config.check("asr")
        return StreamingAsr(self.config, self.config.asr)

    def _survey_voice(self) -> dict[str, bool]:
        if self.config.voice == "local":
            return super()._survey_voice()
        self.load_voice()
        return {}

    def _survey_recognizer(self) -> dict[str, bool]:
        if self.config.recognizer == "local":
            return super()._survey_recognizer()
        self.load_recognizer()
        return {}
