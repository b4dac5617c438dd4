"""What the calls of a run do. The defaults are the standard call."""

import base64
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from talkover.stream.files import read_audio

MAX_CALLS = 30_000
"""Each of `calls` and `burst`. Together they fit the 16 bits that name a call in its audio."""
RAMP_MS = 3100
"""31 downlink frames, a prime, so that the calls' grids spread evenly over a frame."""
FEW_CALLS = 10
"""Up to here one frame's time is ramp enough."""
WARM_UP_SECONDS = 7
"""By then the calls are in every part of the standard cycle."""
PAUSE_SECONDS = 5
"""What a cycle lasts beyond its reply."""


class Scenario(BaseModel):
    """Each field is also an option of `talkover bench`."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    calls: int = Field(100, ge=0, le=MAX_CALLS)
    seconds: float | None = Field(None, ge=1, le=3600)
    burst: int = Field(0, ge=0, le=MAX_CALLS)
    transport: Literal["tcp", "websocket"] = "tcp"
    codec: Literal["pcm", "opus"] = "pcm"
    uplink_frame_ms: int = Field(60, ge=10, le=200)
    reply_seconds: int = Field(5, ge=1, le=600)
    speech: bool = False
    ragged: bool = False
    tls: bool = False

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.codec == "opus" and self.uplink_frame_ms != 60:
            raise ValueError("Opus frames are always 60 ms")
        if self.codec == "opus" and self.speech:
            raise ValueError("Opus calls already carry speech")
        if self.burst and not self.calls:
            raise ValueError("a burst needs at least one live call beside it")
        return self

    @property
    def window(self) -> float:
        """Seconds measured. By default whole cycles: at least 20 s, and enough to hold an interruption."""
        cycle = self.reply_seconds + PAUSE_SECONDS
        return self.seconds or cycle * max(-(-20 // cycle), 4 if 0 < self.calls < 4 else 1)

    def plan(self) -> dict[str, Any]:
        """This scenario's part of the load engine's plan."""
        return {
            "calls": self.calls,
            "burst": self.burst,
            "ramp_ms": RAMP_MS if self.calls > FEW_CALLS else 100,
            "warm_up_ms": 1000 * min(WARM_UP_SECONDS, self.reply_seconds + 2),
            "window_ms": round(1000 * self.window),
            "uplink_frame_ms": self.uplink_frame_ms,
            "speech": _speech() if self.speech or self.codec == "opus" else None,
            "opus": self.codec == "opus",
        }


def _speech() -> str:
    """Two synthetic sentences at 16 kHz, with no silence at either end."""
    return base64.b64encode(read_audio(Path(__file__).with_name("speech.flac"))).decode()
