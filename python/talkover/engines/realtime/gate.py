"""Push-to-talk in the library: the markers of one turn, and its output held back until it is committed."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from talkover.engines.realtime.library import RealtimeCall
from talkover.errors import InputError
from talkover.stream.chunk import Chunk

MAX_HELD_S = 120
"""Of assistant speech in one turn."""


class Gate:
    """Belongs to one turn on one session, so nothing late can reach another turn with the same id."""

    __slots__ = ("_held", "_on_overflow", "_publish", "_room")

    def __init__(self, publish: Callable[[Chunk], None], rate: int, on_overflow: Callable[[], None]) -> None:
        self._publish: Callable[[Chunk], None] | None = publish
        self._on_overflow = on_overflow
        self._room = MAX_HELD_S * rate * 2
        self._held: list[Chunk] | None = []

    @property
    def is_holding(self) -> bool:
        return self._held is not None

    def put(self, chunk: Chunk) -> None:
        """Speech comes as the provider's PCM."""
        if self._held is not None:
            self._held.append(chunk)
            if chunk.label == "assistant" and isinstance(chunk.part, bytes):
                self._room -= len(chunk.part)
                if self._room < 0:
                    self._on_overflow()
        elif self._publish is not None:
            self._publish(chunk)

    def commit(self, arrange: Callable[[list[Chunk]], list[Chunk]] = list) -> None:
        """Publish what is held. The rest of the turn follows directly."""
        held, self._held = self._held, None
        for chunk in arrange(held or []):
            self.put(chunk)

    def discard(self) -> None:
        """Unless it is committed, nothing of the turn ever comes out."""
        if self._held is not None:
            self._held = self._publish = None


class GatedCall(RealtimeCall, ABC):
    """A route's BOS and then its audio's are one start, and its audio's EOS and then its own are one end."""

    turns = True
    gate: Gate | None = None
    _half_begun: str | None = None
    _half_ended: str | None = None

    @abstractmethod
    async def start_turn(self, chunk: Chunk) -> None: ...

    @abstractmethod
    async def end_turn(self, chunk: Chunk) -> None: ...

    @abstractmethod
    def void_turn(self) -> None:
        """Discard the turn's output, and whatever is still to come of its input."""

    def open_gate(self, stream_id: str) -> None:
        if self.gate is not None:
            self.gate.discard()
        self.input_id = stream_id
        self.gate = Gate(self.player.publish, self.adapter.rate, self._overflow)

    def destination(self) -> Callable[[Chunk], None]:
        return self.gate.put if self.gate else self.player.publish

    async def begin(self, chunk: Chunk) -> None:
        repeated = chunk.part is not None and self._half_begun == chunk.stream_id
        self._half_begun, self._half_ended = chunk.stream_id if chunk.part is None else None, None
        if not repeated:
            await self.start_turn(chunk)

    async def end(self, chunk: Chunk) -> None:
        repeated = chunk.part is None and self._half_ended == chunk.stream_id
        self._half_begun, self._half_ended = None, chunk.stream_id if chunk.part is not None else None
        if not repeated:
            await self.end_turn(chunk)

    def _overflow(self) -> None:
        self.void_turn()
        self.conversation.interrupt()
        message = f"over {MAX_HELD_S} s of speech were waiting for the end of the turn, which is discarded"
        self.report(self.input_id or "", InputError(message))
