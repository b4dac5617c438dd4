"""Settings of Doubao Realtime Dialogue."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from talkover.engines.doubao.client import Doubao


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    model: Literal["1.2.1.1", "2.2.0.0"] = "1.2.1.1"
    speaker: str = Field(default="zh_female_vv_jupiter_bigtts", min_length=1)
    instructions: str = "You are a friendly voice assistant. Answer briefly, in the user's language."
    bot_name: str | None = Field(default=None, max_length=20)
    speaking_style: str | None = None
    speech_rate: int = Field(default=0, ge=-50, le=100)
    end_smooth_window_ms: int | None = Field(default=None, ge=500, le=50_000)
    packet_ms: Literal[20, 40, 60, 80, 100] = 20
    """The vendor advises 20. Longer packets cost less CPU, and delay barge-in by their length."""
    paced: bool = True
    """Send audio no faster than real time, as the vendor asks."""
    response_timeout_ms: int = Field(default=10_000, gt=0)
    connect_timeout_ms: int = Field(default=15_000, gt=0)


class DialogueConfig(_Settings):
    mode: Literal["push_to_talk", "realtime", "text"] = "realtime"
    dialog_id: str | None = None
    """The key under which the service remembers the dialogue. Unset, each call has a new one."""


class DialogueTable(_Settings, Doubao):
    """The `[dialogue]` table. In the gateway the device chooses the mode, and a character has the memory."""
