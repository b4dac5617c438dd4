"""The simulated model's side of the conversation: one response at a time."""

import asyncio
import json
import math
from collections.abc import Coroutine, Sequence
from typing import TYPE_CHECKING, Any

from talkover.testing import voice
from talkover.testing.duplex.wire import OUTPUT_RATE
from talkover.testing.options import Failure
from talkover.testing.script import Answer, Call, Reply

if TYPE_CHECKING:
    from talkover.testing.duplex.session import DuplexSession

EXIT_INTENT = "20000002"
USAGE = {
    "total_tokens": 900,
    "input_tokens": 500,
    "output_tokens": 100,
    "input_token_details": {"text_tokens": 400, "audio_tokens": 100, "cached_tokens": 300},
    "output_token_details": {"text_tokens": 30, "audio_tokens": 70},
}


class Speaker:
    """A new response cuts off the one before, which then gets no closing event."""

    def __init__(self, session: "DuplexSession") -> None:
        self._session = session
        self._task: asyncio.Task[None] | None = None
        self._audible = False  # a response has begun and has not ended
        self._cut_at = math.inf  # when the stale audio of a cancelled response stops

    def answer(self, answer: Answer, question_id: str = "") -> asyncio.Task[None]:
        return self._start(self._answer(answer, question_id))

    def recite(self, text: str) -> None:
        self._start(self._recite(text))

    def stop(self) -> None:
        if self._task:
            self._task.cancel()
        self._audible, self._cut_at = False, math.inf

    async def barge_in(self) -> None:
        audible = self._audible
        self.stop()
        if audible:
            await self._session.emit("response.done")

    async def cancel(self) -> None:
        if self._audible:
            self._audible, self._cut_at = False, self._session.clock.now() + self._session.timing.stale
            await self._session.emit("response.canceled")
        else:
            self.stop()

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self.stop()
        self._task = self._session.spawn(work)
        return self._task

    async def _recite(self, text: str) -> None:
        await self._session.clock.sleep(self._session.timing.speech_text)
        ids = {"question_id": "", "response_id": self._session.new_id("response")}
        await self._stream(Reply(text, tts_type="chat_tts_text"), ids, [])
        if self._session.quirks.changing_ids:
            ids["response_id"] = self._session.new_id("response")
        await self._end_audio(ids)

    async def _answer(self, answer: Answer, question_id: str, delay: float | None = None) -> None:
        session, timing = self._session, self._session.timing
        while callable(answer):
            answer = answer(session)
        session.answers += 1
        if answer is None:
            return
        if isinstance(answer, Failure):
            await session.fail(answer)
            return
        reply = Reply(answer) if isinstance(answer, str) else answer
        if delay is None:
            delay = timing.call if reply.calls and not reply.text else timing.reply
        await session.clock.sleep(delay)
        ids = {"question_id": question_id, "response_id": session.new_id("response")}
        text_first = not reply.calls and session.random.random() < 0.5
        if reply.text or reply.audio or reply.seconds:
            if reply.text:
                session.conversation.add(ids["response_id"], "assistant", reply.text)
            pieces = voice.deltas(reply.text)
            await self._stream(reply, ids, pieces)
            if text_first:
                await self._text("done", ids, text=reply.text)
            exits = reply.exit and session.setup.extension.dialog.extra.get("enable_user_query_exit")
            await self._end_audio({**ids, "status_code": EXIT_INTENT} if exits else ids)
        if reply.calls:
            await self._call(reply.calls)
        if reply.text and not text_first:
            await self._text("done", ids, text=reply.text)
        if reply.calls and session.quirks.reply_after_tools:
            await self._answer(reply.then, question_id, timing.after_tools)

    async def _stream(self, reply: Reply, ids: dict[str, str], text: list[str]) -> None:
        """Send the text and audio deltas, interleaved. If the response is cancelled, so is this task."""
        session, quirks = self._session, self._session.quirks
        if quirks.bad_voice == "error":
            await session.fail(Failure.BAD_VOICE)
        self._audible = True
        audio = self._pieces(reply)
        share = max(2, math.ceil(len(text) / max(1, len(audio))))
        started = {**ids, "tts_type": reply.tts_type}
        if quirks.empty_ids:
            started |= {"response_id": "", "tts_type": ""}
        for index, (piece, seconds) in enumerate(audio or [(b"", 0.0)]):
            if self._audible:
                for delta in text[index * share : (index + 1) * share]:
                    await self._text("delta", ids, delta=delta)
                if index == 0 or (quirks.repeat_started and index == len(audio) // 2):
                    await session.emit("response.output_audio.started", **started)
            elif session.clock.now() >= self._cut_at:
                break
            if piece:
                await session.send_audio(piece, **(ids if quirks.audio_ids else {}))
            await session.clock.sleep(seconds / session.timing.speed)
        if not self._audible:
            raise asyncio.CancelledError

    def _pieces(self, reply: Reply) -> list[tuple[bytes, float]]:
        """The reply's audio in the session's format, cut into deltas, each with its length in seconds."""
        session = self._session
        if session.quirks.bad_voice:
            return []
        encoding: str = session.setup.session.audio.output.format.type
        if encoding == "pcm" and session.quirks.pcm_is_float:
            encoding = "float"
        pcm = voice.render(reply, session.timing.lead_in)
        return voice.pieces(pcm, encoding, OUTPUT_RATE, session.random, session.quirks.odd_deltas)

    async def _text(self, stage: str, ids: dict[str, str], **fields: str) -> None:
        named = ids if self._session.quirks.text_ids else {}
        await self._session.emit(f"response.output_text.{stage}", **named, **fields)

    async def _end_audio(self, fields: dict[str, str]) -> None:
        self._audible = False
        await self._session.emit("response.output_audio.done", **fields)
        self._session.spawn(self._bill())

    async def _bill(self) -> None:
        await self._session.clock.sleep(self._session.random.uniform(*self._session.timing.usage))
        await self._session.emit("response.done", response={"usage": USAGE})

    async def _call(self, calls: Sequence[Call]) -> None:
        session = self._session
        items = [
            {
                "id": session.new_id("item"),
                "type": "function_call",
                "call_id": call.id or session.new_id("call"),
                "name": call.name,
                "arguments": call.arguments
                if isinstance(call.arguments, str)
                else json.dumps(dict(call.arguments), ensure_ascii=False),
            }
            for call in calls
        ]
        await session.emit("response.function_call_arguments.done", items=items)
        await session.until(lambda: not any(item["call_id"] in session.unanswered for item in items), None)
