"""Settings of OpenAI Realtime, or of a service that speaks its protocol."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, WebsocketUrl, field_validator


class OpenAIRealtimeConfig(BaseModel):
    """The `[openai]` table. It names the variable that holds the key, never its value."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    endpoint: str = "wss://api.openai.com/v1/realtime"
    api_key_env: str = "OPENAI_API_KEY"
    model: str = "gpt-realtime"
    voice: str = "marin"
    instructions: str = "You are a friendly voice assistant. Answer briefly, in the user's language."
    transcription_model: str = Field(default="gpt-4o-mini-transcribe", min_length=1)
    turn_detection: Literal["server_vad", "semantic_vad"] = "server_vad"
    silence_duration_ms: int | None = Field(default=None, gt=0)
    """For `server_vad`. Unset, the service decides."""
    response_timeout_ms: int = Field(default=10_000, gt=0)
    connect_timeout_ms: int = Field(default=15_000, gt=0)
    dials_per_minute: int | None = Field(default=None, gt=0)
    idle_timeout_ms: int = Field(default=600_000, gt=0)

    @field_validator("endpoint")
    @classmethod
    def _is_websocket_url(cls, endpoint: str) -> str:
        return str(WebsocketUrl(endpoint))
