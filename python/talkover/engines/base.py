"""What a session asks of an engine, and what it gives one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import orjson

from talkover.errors import TalkoverError
from talkover.stream.chunk import Chunk, Role
from talkover.stream.line import Line


@dataclass(slots=True)
class Message:
    """One side of a round. A reply holds only what was heard of it."""

    role: Role
    text: str
    interrupted: bool = False


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model sees it. `name` is safe for any model API; `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]


class Tools(Protocol):
    """The tools of one call. The set can change while the call lasts."""

    def specs(self) -> Sequence[ToolSpec]: ...

    async def call(self, name: str, arguments: str) -> str:
        """Run a tool on the model's JSON text. Any failure comes back as text for the model."""


class NoTools:
    def specs(self) -> Sequence[ToolSpec]:
        return ()

    async def call(self, name: str, arguments: str) -> str:
        return rejection("invalid_command", "there are no tools")


def rejection(code: str, message: str) -> str:
    """The result of a tool call that was not run."""
    return orjson.dumps({"kind": "rejected", "code": code, "message": message}).decode()


class Playback(Protocol):
    """The device's side of a call on which a reply pauses while the user talks over it."""

    @property
    def is_playing(self) -> bool:
        """Some reply is playing, paused or waiting."""

    def judged(self) -> None:
        """The latest speech has been confirmed or dismissed, so no pause need wait for that."""

    async def stopped(self) -> None:
        """Wait until the history holds what was heard of the replies that have just been cut."""


@dataclass(slots=True)
class Brief:
    """Who the engine is on this call, and what it knows."""

    call_id: str
    history: Sequence[Message]
    """The latest messages, oldest first. The session keeps it current from the engine's chunks."""
    tools: Tools
    instructions: str | None = None
    voice: str | None = None
    language: str | None = None
    turns: bool = False
    """The session marks each utterance, and the microphone is silent between them."""
    image: Callable[[], bytes | None] = lambda: None
    """The newest JPEG that still counts."""
    image_note: str | None = None
    """What the device said about its camera's picture size."""
    answers: bool = True
    """False in a speech shell: nothing but transcripts and the replies to `say` may come out."""
    playback: Playback | None = None
    """If set, speech over a reply has paused it, and the engine may wait for words before a BOS."""
    overlapping: bool = False
    """For a recognizer: the utterance began over a reply, so it may well be a back-channel."""
    trace: bool = False
    """The log may hold what is said."""


class Listener(Protocol):
    """Takes an engine's output, in order, on the event loop."""

    def on_chunk(self, chunk: Chunk) -> None:
        """A `transcript` route for each utterance, and an `assistant` route for each reply.

        A transcript's BOS means that the user is speaking, and interrupts whatever plays. Its EOS
        carries the final text; if that is blank or the EOS has an error, no reply follows.
        A reply ends with a route EOS, whose error is set if it was interrupted or failed.
        """

    def on_usage(self, usage: dict[str, Any]) -> None: ...

    def on_error(self, error: TalkoverError) -> None:
        """Something failed, and the conversation goes on."""

    def on_closed(self, error: TalkoverError | None) -> None:
        """The conversation is over. Called once, and only after `start` has returned."""


class Conversation(ABC):
    """One call's use of an engine. Only its coroutines wait."""

    @property
    def owes_reply(self) -> bool:
        """Another reply to the same utterance is to come, as after a tool call."""
        return False

    @property
    def question(self) -> str | None:
        """The transcript route that the latest tool calls belong to, if the provider named one."""
        return None

    @abstractmethod
    async def start(self) -> None:
        """Return once the engine is listening, or raise why it cannot."""

    def begin_utterance(self) -> None:  # noqa: B027
        """With `Brief.turns`: microphone audio follows. An utterance still open is dropped."""

    def end_utterance(self) -> None:  # noqa: B027
        """With `Brief.turns`: that was all of it."""

    def ask(self, text: str) -> None:
        """Answer typed text with one reply and no transcript. Needs `Engine.reads_text`."""
        raise NotImplementedError

    @abstractmethod
    def say(self, text: str) -> None:
        """Voice `text` as written, as one reply."""

    @abstractmethod
    def interrupt(self) -> None:
        """Drop the reply under way or still to come. Nothing of it is emitted but an EOS."""

    def talked_over(self) -> None:  # noqa: B027
        """Speech went on so long that the shard has retired every reply, and told any provider."""

    async def rewrite(self, question: str, text: str) -> bool:
        """Replace what the model remembers of a transcript route, and say whether that could be done.

        An engine that can, and has no `ask`, must also have `play_trigger`.
        """
        return False

    async def play_trigger(self, recording: bytes, capacity: int) -> None:
        """Have the model answer 16 kHz PCM16 as if the user spoke it, with no transcript.

        Up to `capacity` bytes of the microphone wait meanwhile, and follow it.
        """
        raise NotImplementedError

    def park(self) -> bool:
        """The device has gone. Keep the provider's session for `take_over`, and say whether that is done.

        Nothing more is emitted, and `aclose` must still follow.
        """
        return False

    async def take_over(self, parked: Self) -> bool:
        """In place of `start`: go on in that one's provider session. If it is lost, `start` must follow."""
        raise NotImplementedError

    def tools_changed(self) -> None:  # noqa: B027
        """`Brief.tools` holds another set."""

    @abstractmethod
    async def aclose(self) -> None:
        """Stop everything of this call. Safe to repeat, and after a failed `start`."""


class Engine(ABC):
    """What hears and answers. One engine serves any number of calls at once."""

    reads_text: ClassVar[bool] = False
    """It can answer typed text."""
    aligns_text: ClassVar[bool] = False
    """Each piece of reply text is followed by exactly its own audio."""
    sees_images: bool = False
    """It shows `Brief.image` to its model."""
    relays: ClassVar[bool] = False
    """It honours `Brief.answers`, so it can be a speech shell."""
    calls_tools: bool = False
    """Its model calls `Brief.tools`, so it can be a frontend agent."""
    instructions: str | None = None
    """What its model is told unless `Brief.instructions` is set."""
    answers: bool = True
    """Cleared before `start` if no call will want its answers, so that it need not load a model."""

    async def start(self) -> None:  # noqa: B027
        """Load and check what calls need, or raise `ConfigError`."""

    async def survey(self) -> dict[str, bool]:
        """Raise `ConfigError` for what `start` would lack, but download, load and dial nothing.

        Gives each model that it needs, and whether that is on disk. Follow it with `aclose`.
        """
        await self.start()
        return {}

    @abstractmethod
    def open(self, line: Line, brief: Brief, listener: Listener) -> Conversation:
        """Join a call: link `line` to a provider, or tap its microphone with `line.tap`."""

    async def aclose(self) -> None:  # noqa: B027
        """Release what `start` took."""
