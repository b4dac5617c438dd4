"""The three ways in which the library feeds Dialogue."""

from dataclasses import replace
from enum import Enum, auto

from talkover.engines.realtime.gate import GatedCall
from talkover.engines.realtime.library import RealtimeCall
from talkover.errors import InputError, ProviderError
from talkover.stream.chunk import Chunk

_EMPTY_TURN = bytes(640)
"""20 ms of silence for a turn without audio, whose EndASR the service would take for a repeat."""


class State(Enum):
    IDLE = auto()
    CAPTURING = auto()
    WAITING = auto()
    RESPONDING = auto()
    DISCARDING = auto()


class Event(Enum):
    BOS = "a BOS"
    AUDIO = "audio"
    EOS = "an EOS"
    REPLY = "a reply"
    REPLY_ENDED = "the end of a reply"
    LOST = "the loss of the provider"


S, E = State, Event
TABLE: dict[State, dict[Event, State]] = {
    S.IDLE: {E.BOS: S.CAPTURING},
    S.CAPTURING: {E.AUDIO: S.CAPTURING, E.EOS: S.WAITING, E.LOST: S.DISCARDING},
    S.WAITING: {E.BOS: S.CAPTURING, E.REPLY: S.RESPONDING, E.LOST: S.IDLE},
    S.RESPONDING: {E.BOS: S.CAPTURING, E.REPLY_ENDED: S.IDLE, E.LOST: S.IDLE},
    S.DISCARDING: {E.AUDIO: S.DISCARDING, E.EOS: S.IDLE},
}
"""Input that is not listed fails the call. Any other event that is not listed changes nothing."""


class PushToTalk(GatedCall):
    state = State.IDLE
    _recognised = _voiced = False

    def takes(self, chunk: Chunk) -> bool:
        return not isinstance(chunk.part, str) and super().takes(chunk)

    async def start_turn(self, chunk: Chunk) -> None:
        self._check(Event.BOS, chunk)
        await self.ready()
        self._step(Event.BOS)
        self._recognised = self._voiced = False
        self.conversation.begin_utterance()
        self.open_gate(chunk.stream_id)

    async def hear(self, chunk: Chunk, audio: bytes) -> None:
        self._check(Event.AUDIO, chunk)
        if self.state is State.CAPTURING:
            await super().hear(chunk, audio)

    async def upload(self, pcm: bytes) -> None:
        if self.state is State.CAPTURING and pcm:
            self._voiced = True
            await super().upload(pcm)

    async def end_turn(self, chunk: Chunk) -> None:
        self._check(Event.EOS, chunk)
        await self.flush(keep=self.state is State.CAPTURING)
        if not self._voiced:
            await self.upload(_EMPTY_TURN)
        self._step(Event.EOS)
        if self.state is State.WAITING:
            self.due |= not self._recognised
            self.conversation.end_utterance()
            self._commit()
            await self.sent()

    async def finish(self) -> None:
        if self.state is State.CAPTURING:
            self.void_turn()
        elif self.state is not State.DISCARDING:
            await self.settle()

    def void_turn(self) -> None:
        self._step(Event.LOST)
        self.due = False
        self.scope.discard_mic()
        if self.gate is not None:
            self.gate.discard()

    def on_change(self, loss: ProviderError | None) -> None:
        if loss is not None:
            self.void_turn()
        super().on_change(loss)

    def on_chunk(self, chunk: Chunk) -> None:
        super().on_chunk(chunk)
        if chunk.label == "transcript" and chunk.eos and not chunk.error:
            self._recognised = True
            self._commit()
        elif chunk.label == "assistant" and chunk.part is None and chunk.input_id == self.input_id:
            self._step(Event.REPLY if chunk.bos else Event.REPLY_ENDED)

    def _commit(self) -> None:
        if self.gate and self._recognised and self.state in (State.WAITING, State.RESPONDING):
            self.gate.commit(_transcript_first)

    def _step(self, event: Event) -> None:
        self.state = TABLE[self.state].get(event, self.state)

    def _check(self, event: Event, chunk: Chunk) -> None:
        if event not in TABLE[self.state]:
            raise InputError(f"push-to-talk cannot take {event.value} while {self.state.name.lower()}")
        if event is not Event.BOS and chunk.stream_id != self.input_id:
            raise InputError(f"{event.value} of {chunk.stream_id!r} came during the turn {self.input_id!r}")


def _transcript_first(held: list[Chunk]) -> list[Chunk]:
    """The final transcript and its EOS in place of the guesses, then the reply."""
    finals = [chunk for chunk in held if chunk.label == "transcript" and chunk.eos]
    transcript = [each for eos in finals for each in (replace(eos, bos=True, eos=False, error=None), eos)]
    return transcript + [chunk for chunk in held if chunk.label != "transcript"]


class Realtime(RealtimeCall):
    """No silence is added, so an utterance that is open at the end of the input is never answered."""

    linger_s = 0.0

    def takes(self, chunk: Chunk) -> bool:
        return not isinstance(chunk.part, str) and super().takes(chunk)

    def is_owed(self) -> bool:
        return not self.hearing and super().is_owed()


class Text(RealtimeCall):
    """The service can interrupt only in push-to-talk, so each query waits for the answer to the last."""

    async def hear(self, chunk: Chunk, audio: bytes) -> None:
        raise InputError("Dialogue in text mode takes no audio")

    async def ask(self, chunk: Chunk, text: str) -> None:
        await self.settle()
        await super().ask(chunk, text)


CALLS: dict[str, type[RealtimeCall]] = {"push_to_talk": PushToTalk, "realtime": Realtime, "text": Text}
