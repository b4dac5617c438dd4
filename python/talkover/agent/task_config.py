"""Settings of an agent's tasks, and of how their results reach the user."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

InteractionMode = Literal["speech-shell", "frontend-agent"]
ResultDelivery = Literal["speech_text", "trigger_audio"]


class TaskConfig(BaseModel):
    """The `[tasks]` table. `docs/agents.md` describes each field."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    timeout_s: float = Field(default=300, gt=0, allow_inf_nan=False)
    completed_announcement: str = "That task is done."
    failed_announcement: str = "Sorry, I could not finish that."
    cancelled_announcement: str = "I have cancelled that task."
    restart_announcement: str = "Sorry, your earlier request failed, because the service restarted."
    trigger_audio_path: Path | None = None
    activation_delay_ms: int = Field(default=1000, ge=0)
    response_timeout_ms: int = Field(default=10_000, gt=0)
    max_deferred_input_audio_bytes: int = Field(default=512 << 10, ge=640, le=4 << 20)
    max_pending_observations: int = Field(default=64, ge=1)
    reconnect_grace_ms: int = Field(default=60_000, ge=0)
    diagnostic_trace: bool = False

    def announcement(self, status: str) -> str:
        """What is said of a task that ended in `status` and left no words of its own."""
        text: str = getattr(self, f"{status}_announcement")
        return text
