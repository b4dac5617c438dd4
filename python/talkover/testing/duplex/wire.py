"""The shapes of the client's events. Unknown fields pass, as they do at the service."""

from typing import Any, Literal

from pydantic import BaseModel, Field

INPUT_RATE = 16_000
OUTPUT_RATE = 24_000


class InputFormat(BaseModel):
    type: Literal["pcm", "pcm_s16le"] = "pcm"  # the service also takes Opus; the simulator does not
    rate: Literal[16_000] = 16_000


class OutputFormat(BaseModel):
    type: Literal["pcm_s16le", "pcm", "ogg_opus"] = "ogg_opus"
    rate: Literal[24_000] = 24_000


class Input(BaseModel):
    format: InputFormat = InputFormat()


class Output(BaseModel):
    format: OutputFormat = OutputFormat()
    voice: str = ""
    speed: float = Field(default=0, ge=-50, le=100)
    loudness: float = Field(default=0, ge=-50, le=100)


class Audio(BaseModel):
    input: Input = Input()
    output: Output = Output()


class Settings(BaseModel):
    id: str = ""
    instructions: str = ""
    audio: Audio = Audio()
    tools: list[dict[str, Any]] = []


class ContextEntry(BaseModel):
    text: str


class Dialog(BaseModel):
    dialog_context: list[ContextEntry] = []
    extra: dict[str, Any] = {}


class Extension(BaseModel):
    dialog: Dialog = Dialog()


class Setup(BaseModel):
    """`session.create` and `session.update`."""

    session: Settings
    extension: Extension = Extension()


class Text(BaseModel):
    """Speech text, or a part of an item's content."""

    text: str = ""


class Item(BaseModel):
    id: str = ""
    call_id: str = ""
    role: str = ""
    content: list[Text] = []

    @property
    def text(self) -> str:
        return "".join(part.text for part in self.content)


class Items(BaseModel):
    """The four `conversation.item` events."""

    items: list[Item] = Field(default=[], max_length=40)
