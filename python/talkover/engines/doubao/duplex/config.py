"""Settings of the Doubao Duplex engine."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, WebsocketUrl, field_validator

AuthForm = Literal["x-api-key", "app-key", "bearer"]


class DuplexConfig(BaseModel):
    """The `[duplex]` table. It names the variables that hold credentials, never their values."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    endpoint: str = "wss://openspeech.bytedance.com/api/v3/duplex/realtime/dialogue"
    model: str = "1.2.6.1"
    speaker: str = "zh_female_xiaohe_jupiter_bigtts"
    instructions: str = "You are a friendly voice assistant. Answer briefly, in the user's language."
    auth_mode: AuthForm | Literal["auto"] = "auto"
    api_key_env: str = "DUPLEX_API_KEY"
    app_key_env: str = "DUPLEX_APP_KEY"
    app_id: str | None = None
    resource_id: str = "volc.speech.dialog"
    end_smooth_window_ms: int = Field(1500, ge=500, le=50_000)
    enable_custom_vad: bool = True
    transcription_delta_timeout_ms: int = Field(1000, gt=0)
    response_timeout_ms: int = Field(10_000, gt=0)
    connect_timeout_ms: int = Field(15_000, gt=0)
    idle_timeout_ms: int = Field(600_000, gt=0)
    update_ack_timeout_ms: int = Field(2500, gt=0)
    max_command_calls: int = Field(256, gt=0)
    dials_per_minute: int | None = Field(None, gt=0)
    cancel_on_barge_in: bool = True

    @field_validator("endpoint")
    @classmethod
    def _is_websocket_url(cls, endpoint: str) -> str:
        return str(WebsocketUrl(endpoint))
