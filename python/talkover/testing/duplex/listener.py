"""The simulated recogniser: utterances in the uplink become transcript events."""

from typing import TYPE_CHECKING, Any

from talkover.testing.duplex.wire import INPUT_RATE
from talkover.testing.script import Turn
from talkover.testing.sound import DELTA_EVERY, DELTA_GROWTH, FRAME, ONSET, Ear

if TYPE_CHECKING:
    from talkover.testing.duplex.session import DuplexSession


class Listener:
    """Counts in frames of audio, not in time, so a slow machine hears the same utterances."""

    def __init__(self, session: "DuplexSession") -> None:
        self._session = session
        self._ear = Ear(INPUT_RATE)
        self._turn: Turn | None = None
        self._item_id: str | None = None
        self._voiced = 0
        self._quiet = 0
        self._deltas = 0

    async def feed(self, pcm: bytes) -> None:
        for voiced in self._ear.frames(pcm):
            if voiced:
                await self._on_speech()
            else:
                await self._on_silence()

    async def hear(self, turn: Turn) -> None:
        """Go through a whole utterance without audio."""
        self._turn, self._item_id = turn, None
        await self._hypothesis(turn)
        await self._finish(forced=False)

    async def commit(self) -> None:
        await self._finish(forced=True)

    def restart(self) -> None:
        """Abandon the open item: the utterance is recognised again under a new id."""
        self._item_id = None

    async def _on_speech(self) -> None:
        if self._ended():
            self._turn, self._voiced = None, 0  # new speech buries a stalled transcript
        self._voiced += 1
        self._quiet = 0
        if self._turn is None and self._voiced == ONSET:
            self._turn, self._item_id = self._session.next_turn(), None
        if self._turn and (self._voiced - ONSET) % DELTA_EVERY == 0:
            await self._hypothesis(self._turn)

    async def _on_silence(self) -> None:
        self._quiet += 1
        if self._turn is None:
            self._voiced = 0
        elif self._ended():
            await self._finish(forced=False)

    def _ended(self) -> bool:
        return self._quiet * FRAME >= self._session.timing.end_of_turn

    async def _open(self) -> str:
        if self._item_id is None:
            self._item_id, self._deltas = self._session.new_id("question"), 0
            await self._session.speaker.barge_in()
            await self._emit("started", item_id="" if self._session.quirks.empty_ids else self._item_id)
        return self._item_id

    async def _hypothesis(self, turn: Turn) -> None:
        if turn.transcript == "missed":
            return
        item_id = await self._open()
        self._deltas += 1
        if text := turn.heard[: self._deltas * DELTA_GROWTH]:
            if self._session.quirks.revise_transcript and self._deltas % 2 and text != turn.heard:
                text = text[:-1] + "~"
            await self._emit("delta", item_id=item_id, content_index=0, delta=text)

    async def _finish(self, *, forced: bool) -> None:
        turn = self._turn
        if turn is None or (turn.transcript == "stalled" and not forced):
            return
        self._turn, self._voiced = None, 0
        if turn.transcript in ("lost", "missed"):
            return
        item_id = await self._open()
        if turn.transcript == "failed":
            error = {"type": "transcription_error", "code": "audio_unintelligible", "param": None}
            await self._emit("failed", item_id=item_id, error={**error, "message": "nothing was recognised"})
            return
        self._session.conversation.add(item_id, "user", turn.heard)
        final = {self._session.quirks.transcript_key: turn.heard}
        await self._emit("completed", item_id=item_id, content_index=1, **final)
        self._session.speaker.answer(turn.reply, item_id)

    async def _emit(self, stage: str, **fields: Any) -> None:
        await self._session.emit(f"conversation.item.input_audio_transcription.{stage}", **fields)
