"""Settings of Doubao's simultaneous translation."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from talkover.engines.doubao.client import Doubao

_CLONED = {"zh", "en", "de", "fr", "es", "id", "ja", "pt"}
"""The languages between which the speaker's own voice carries over."""
_LANGUAGES = _CLONED | {"ko", "tr", "ms", "nl", "ro", "pl", "cs", "ar", "th", "vi", "ru", "it"}
_DIALECTS = {"yue-CN", "sh-CN"}
_PIVOTS = {"zh", "en"}
_MAX_CORPUS = 1000
"""Hotwords and glossary entries together."""


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    source_language: str = "zhen"
    target_language: str = "zhen"
    """With `zhen` on both sides, Chinese and English are each translated into the other."""
    speaker: str | None = None
    """Unset, the translation is spoken in the speaker's own voice."""
    tts_resource_id: str = "seed-tts-2.0"
    """The family of `speaker`."""
    hotwords: tuple[str, ...] = ()
    glossary: dict[str, str] = {}
    paced: bool = True
    """Send audio no faster than real time, as the vendor asks."""
    response_timeout_ms: int = Field(default=10_000, gt=0)
    connect_timeout_ms: int = Field(default=15_000, gt=0)

    @model_validator(mode="after")
    def _can_be_translated(self) -> Self:
        source, target = self.source_language, self.target_language
        if len(self.hotwords) + len(self.glossary) > _MAX_CORPUS:
            raise ValueError(f"hotwords and glossary may hold {_MAX_CORPUS} entries together")
        if source == target == "zhen":
            return self
        sources, targets = _LANGUAGES | _DIALECTS, _LANGUAGES
        if getattr(self, "speech", True):
            sources, targets = (sources, _PIVOTS) if self.speaker else (_CLONED, _CLONED)
        for side, language, known in (("source", source, sources), ("target", target, targets)):
            if language not in known:
                choices = ", ".join(sorted(known))
                raise ValueError(f"with this voice the {side} language must be one of {choices}")
        if source == target or not {source, target} & _PIVOTS:
            raise ValueError("the languages must differ, and one of them must be zh or en")
        return self


class AstConfig(_Settings):
    mode: Literal["realtime", "push_to_talk"] = "realtime"
    speech: bool = True
    """False gives text only."""
    record_input: bool = False
    """Add a `history.user_audio` copy of the input to the output."""


class AstTable(_Settings, Doubao):
    """The `[translate]` table. In the gateway the device chooses the mode, and there is always speech."""
