"""Settings of the local engine."""

from pydantic import BaseModel, ConfigDict, Field, HttpUrl, field_validator

BUNDLED_LLM = "HuggingFaceTB/SmolLM2-360M-Instruct"


class LocalConfig(BaseModel):
    """The `[local]` table. It names the variable that holds a key, never the key."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    asr_model: str = "openai/whisper-base"
    """A Whisper repository on Hugging Face, or a CTranslate2 folder with its `tokenizer.json`."""
    llm_model: str | None = None
    """With `llm_url`, the server's name for a model. Without, a SmolLM2 repository or a GGUF file."""
    llm_url: str | None = None
    """An OpenAI-compatible chat server to use in place of the bundled model."""
    llm_api_key_env: str | None = None
    llm_sees: bool = False
    """The model at `llm_url` takes images."""
    voices: tuple[str, ...] = Field(default=("en_US-ljspeech-medium",), min_length=1)
    """Piper voices, by name or as `.onnx` files. A call can choose among them; the first is the default."""
    instructions: str = "You are a friendly voice assistant. Answer in one or two short sentences."
    language: str | None = None
    """What users speak, or `auto`. By default, the language of the first voice."""
    silence_ms: int = Field(default=600, ge=200, le=10_000)
    """The quiet that ends a turn."""
    threads: int | None = Field(default=None, ge=1)
    """For each model. By default one for each core, up to 4."""

    @field_validator("llm_url")
    @classmethod
    def _is_http_url(cls, url: str | None) -> str | None:
        return None if url is None else str(HttpUrl(url))
