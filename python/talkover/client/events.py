"""Everything that a server can tell a device. Each downlink frame is one event."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import orjson

from talkover import frames
from talkover.client.connection import Frame
from talkover.errors import ProtocolError
from talkover.frames import FrameType


@dataclass(frozen=True, slots=True)
class _Event:
    task: bytes = field(kw_only=True)
    """The id of the turn that this belongs to."""


@dataclass(frozen=True, slots=True)
class Audio(_Event):
    """16 kHz mono PCM16, whatever the codec. In duplex it never pauses, and carries silence too."""

    pcm: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class Text(_Event):
    """A sentence of the reply: before its audio in manual and vad, after it in duplex."""

    text: str


@dataclass(frozen=True, slots=True)
class End(_Event):
    """The reply is over, or was cut short."""


@dataclass(frozen=True, slots=True)
class Prompt(_Event):
    """What the user was heard to say."""

    text: str


@dataclass(frozen=True, slots=True)
class Listen(_Event):
    """In vad: `start`, then `detecting` when speech begins (drop queued audio), then `stop`."""

    state: str


@dataclass(frozen=True, slots=True)
class Delegation(_Event):
    """Background work began or ended."""

    id: str
    busy: bool


@dataclass(frozen=True, slots=True)
class ToolCall(_Event):
    """The model called a device tool. The call runs it and answers by itself."""

    name: str
    arguments: dict[str, Any]
    id: str


@dataclass(frozen=True, slots=True)
class Emoji(_Event):
    key: str
    play_sound: bool = False


@dataclass(frozen=True, slots=True)
class Picture(_Event):
    """A picture for the device to show."""

    url: str


@dataclass(frozen=True, slots=True)
class Notice(_Event):
    """Any other STATUS, without `##INFO:`. A ping is answered by `PONG`."""

    text: str


@dataclass(frozen=True, slots=True)
class Failure(_Event):
    """An `##ERROR:`. The call goes on unless the server closes it."""

    reason: str


Event: TypeAlias = (
    Audio | Text | End | Prompt | Listen | Delegation | ToolCall | Emoji | Picture | Notice | Failure
)


def to_event(frame: Frame) -> Event:
    """The meaning of any frame but audio, which needs the call's decoder."""
    task = frame.task
    if frame.type is FrameType.TEXT:
        return Text(frame.text, task=task)
    if frame.type is FrameType.END:
        return End(task=task)
    if frame.type is FrameType.STATUS:
        return _status(frame.text, task)
    try:
        message = orjson.loads(frame.payload)
    except orjson.JSONDecodeError:
        message = None
    match frame.type, message:
        case FrameType.LISTEN, {"state": str(state)}:
            return Listen(state, task=task)
        case FrameType.EMOJI, {"emoji": str(key)}:
            return Emoji(key, bool(message.get("playSound")), task=task)
        case FrameType.IMAGE, {"url": str(url)}:
            return Picture(url, task=task)
        case FrameType.MCP, {"type": "call", "data": {"call_id": str(id), "method": str(name)} as data}:
            return ToolCall(name, data.get("params") or {}, id, task=task)
    raise ProtocolError(f"the server sent a malformed {frame.type.name} frame")


def _status(text: str, task: bytes) -> Event:
    if text.startswith(frames.ERROR):
        return Failure(text.removeprefix(frames.ERROR), task=task)
    if text.startswith(frames.PROMPT):
        return Prompt(text.removeprefix(frames.PROMPT).strip(), task=task)
    for prefix, busy in ((frames.DELEGATION_START, True), (frames.DELEGATION_END, False)):
        if text.startswith(prefix):
            return Delegation(text.removeprefix(prefix), busy, task=task)
    return Notice(text.removeprefix(frames.INFO), task=task)
