"""The rules for what a client sends, and the session that it starts from."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from talkover.testing.session import Event

BETA_NAMES = {
    "response.output_audio.": "response.audio.",
    "response.output_audio_transcript.": "response.audio_transcript.",
    "response.output_text.": "response.text.",
    "conversation.item.added": "conversation.item.created",
}


@dataclass(frozen=True, kw_only=True)
class OpenAIQuirks:
    beta_names: bool = False  # server events have their names of the beta dialect, as at compatible services
    late_transcript: bool = False  # the user's transcript completes only after the response
    reject_truncate: bool = False  # even a valid truncation gets an error
    odd_audio: bool = False  # audio deltas end inside a sample


class Refused(Exception):
    """The event gets an `error`, and the session goes on."""

    def __init__(self, message: str, code: str = "invalid_value", *, fault: bool = True) -> None:
        super().__init__(message)
        self.code, self.fault = code, fault


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Pcm(Shape):
    type: Literal["audio/pcm"] = "audio/pcm"
    rate: Literal[24_000] = 24_000


class G711(Shape):
    type: Literal["audio/pcmu", "audio/pcma"]


class TurnDetection(Shape):
    type: Literal["server_vad", "semantic_vad"] = "server_vad"
    threshold: float = 0.5
    prefix_padding_ms: int = 300
    silence_duration_ms: int | None = None
    idle_timeout_ms: int | None = None
    eagerness: Literal["low", "medium", "high", "auto"] = "auto"
    create_response: bool = True
    interrupt_response: bool = True


class Input(Shape):
    format: Pcm | G711 = Pcm()
    transcription: dict[str, Any] | None = None
    noise_reduction: dict[str, Any] | None = None
    turn_detection: TurnDetection | None = TurnDetection()


class Output(Shape):
    format: Pcm | G711 = Pcm()
    voice: str | dict[str, str] = "alloy"
    speed: float = Field(default=1, ge=0.25, le=1.5)


class Audio(Shape):
    input: Input = Input()
    output: Output = Output()


class Tool(Shape):
    type: Literal["function"] = "function"
    name: str
    description: str = ""
    parameters: dict[str, Any] = Field(default={})


Modalities = Annotated[list[Literal["audio", "text"]], Field(min_length=1, max_length=1)]


class Generation(Shape):
    """What a session sets and a response may override."""

    instructions: str = ""
    output_modalities: Modalities = Field(default=["audio"])
    audio: Audio = Audio()
    tools: list[Tool] = Field(default=[])
    tool_choice: Literal["auto", "none", "required"] | dict[str, Any] = "auto"
    max_output_tokens: int | Literal["inf"] = "inf"
    parallel_tool_calls: bool | None = None
    prompt: dict[str, Any] | None = None
    reasoning: dict[str, Any] | None = None


class Settings(Generation):
    type: Literal["realtime"]
    model: str
    include: list[str] | None = None
    tracing: Any = None
    truncation: Any = "auto"


class Part(Shape):
    type: Literal["input_text", "input_audio", "output_text"]
    text: str = ""
    audio: str = ""
    transcript: str = ""


class Item(Shape):
    type: Literal["message", "function_call", "function_call_output"]
    id: str = Field(default="", max_length=32)
    object: Literal["realtime.item"] = "realtime.item"
    status: str = "completed"
    role: Literal["system", "user", "assistant"] | None = None
    content: list[Part] = Field(default=[])
    call_id: str = ""
    name: str = ""
    arguments: str = ""
    output: str = ""


class Response(Generation):
    conversation: Literal["auto", "none"] = "auto"
    input: list[dict[str, Any]] = Field(default=[])
    metadata: dict[str, str] | None = None


class Truncate(BaseModel):
    item_id: str
    content_index: Literal[0]
    audio_end_ms: int = Field(ge=0, strict=True)


def merge(settings: Event, update: Event) -> Event:
    """Updates are partial, down to the members of `audio.input` and `audio.output`."""
    nested = {key for key in update.keys() & {"audio", "input", "output"} if isinstance(update[key], dict)}
    return settings | update | {key: merge(settings.get(key, {}), update[key]) for key in nested}
