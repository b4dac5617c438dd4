"""The simulated recogniser: utterances in the uplink become transcript events."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from talkover.testing.duplex.wire import INPUT_RATE
from talkover.testing.hearing import Heard, Hearing
from talkover.testing.script import Turn

if TYPE_CHECKING:
    from talkover.testing.duplex.session import DuplexSession


class Listener:
    def __init__(self, session: "DuplexSession") -> None:
        self._session = session
        pause, revise = session.timing.end_of_turn, session.quirks.revise_transcript
        self._hearing = Hearing(session.next_turn, INPUT_RATE, pause, revise)
        self._item_id: str | None = None

    async def feed(self, pcm: bytes) -> None:
        await self._tell(self._hearing.feed(pcm))

    async def hear(self, turn: Turn) -> None:
        """Go through a whole utterance without audio."""
        await self._tell(self._hearing.pretend(turn))

    async def commit(self) -> None:
        await self._tell(self._hearing.commit())

    def restart(self) -> None:
        """Abandon the open item: the utterance is recognised again under a new id."""
        self._item_id = None
        self._hearing.restart()

    async def _tell(self, steps: Iterable[Heard]) -> None:
        for heard in steps:
            item_id = await self._open() if heard.stage == "start" else self._item_id or await self._open()
            if heard.stage == "end":
                await self._finish(heard.turn, item_id)
            elif heard.text:
                await self._emit("delta", item_id=item_id, content_index=0, delta=heard.text)

    async def _open(self) -> str:
        item_id = self._item_id = self._session.new_id("question")
        await self._session.speaker.barge_in()
        await self._emit("started", item_id="" if self._session.quirks.empty_ids else item_id)
        return item_id

    async def _finish(self, turn: Turn, item_id: str) -> None:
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
