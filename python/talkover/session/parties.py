"""What a session is given: the device's front, the character who is called, and the operator's settings."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeAlias

from talkover.agent.toolkit import Tool
from talkover.engines.base import Engine, Message
from talkover.errors import TalkoverError
from talkover.session.desk import Desk

Packet: TypeAlias = tuple[int, bytes, bytes]
"""A message in the front's own protocol, for `Line.send` or `Line.mark`: its type, turn and payload."""


class Front(Protocol):
    """Puts what happens on a call into a device's protocol. `turn` is the front's own id for a turn."""

    subtitles: bool
    """The device shows only the latest caption, so each must come as its sentence begins."""

    def listening(self, turn: bytes, state: Literal["start", "detecting", "stop"]) -> None:
        """The microphone is wanted; speech has begun; speech has ended. Duplex has only the first, once."""

    def heard(self, turn: bytes, text: str) -> None: ...

    def replying(self, turn: bytes, sentence: str, first: bool) -> None:
        """A sentence of the reply is known. Its audio may be far off."""

    def caption(self, turn: bytes, sentence: str) -> Packet: ...

    def ending(self, turn: bytes) -> Packet:
        """What ends a reply."""

    def finished(self, turn: bytes) -> None:
        """A turn of a turn-taking mode is over, answered or not. Called once for each."""

    def working(self, task_id: str, busy: bool) -> None:
        """A task of the agent's began or ended. A protocol with no word for that does nothing."""

    def failed(self, turn: bytes, reason: str) -> None:
        """Something went wrong, and the call goes on."""

    def hang_up(self, error: TalkoverError | None) -> None:
        """The engine is gone, so the call is over."""


@dataclass(frozen=True, slots=True)
class Caller:
    """A character, as one call uses it."""

    npcid: str
    engine: Engine
    instructions: str | None
    voice: str | None
    history: Sequence[Message]
    remember: Callable[[Message], None]
    """Stores a message for later calls."""
    image: tuple[bytes, float] | None = None
    """A picture uploaded before the call, and for how many more seconds it counts."""
    tools: Mapping[str, Tool] = field(default_factory=dict)
    """The gateway's own, which every call shares."""
    desk: Desk | None = None
    """Without one there is neither an agent nor a push."""


@dataclass(frozen=True, slots=True)
class Wishes:
    """What the device asked for."""

    voice: str | None = None
    language: str | None = None
    image_note: str | None = None


class SessionSettings(Protocol):
    @property
    def frame_ms(self) -> int: ...
    @property
    def pause_on_speech(self) -> bool: ...
    @property
    def vad_silence_ms(self) -> int: ...
    @property
    def greeting(self) -> str | None: ...
    @property
    def tool_timeout_s(self) -> float: ...
