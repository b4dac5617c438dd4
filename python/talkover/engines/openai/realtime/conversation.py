"""One OpenAI Realtime session: the service's events in, chunks out."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import orjson

from talkover._core import Ended
from talkover.engines.base import Brief, Listener, ToolSpec
from talkover.engines.openai.realtime import wire
from talkover.engines.openai.realtime.config import OpenAIRealtimeConfig
from talkover.engines.realtime import Limits, RealtimeConversation
from talkover.engines.realtime.calls import FunctionCall, FunctionCalls
from talkover.engines.realtime.utterances import Utterances
from talkover.errors import ProviderError
from talkover.stream.chunk import INTERRUPTED
from talkover.stream.line import Line
from talkover.stream.link import Link

logger = logging.getLogger(__name__)

_KNOWN_CALLS = 256
"""Tool calls that are remembered, so that none runs twice."""


@dataclass(slots=True)
class _Response:
    recital: bool
    """It is outside the conversation, so it has nothing to truncate."""
    aborted: bool = False
    segment: int = 0


class OpenAIConversation(RealtimeConversation):
    def __init__(
        self,
        line: Line,
        brief: Brief,
        listener: Listener,
        config: OpenAIRealtimeConfig,
        connect: Callable[[Link, bool], Awaitable[None]],
    ) -> None:
        limits = Limits(config.connect_timeout_ms / 1000, config.idle_timeout_ms / 1000)
        super().__init__(line, brief, listener, limits, brief.voice or config.voice)
        self._config = config
        self._open_link = connect
        self._utterances = Utterances(self)
        self._offered: Sequence[ToolSpec] = ()
        self._calls = FunctionCalls(line, brief.tools, _KNOWN_CALLS)
        self._running: set[object] = set()
        """Batches of tool calls that are running, and whose turn still stands."""
        self._active: dict[str, _Response] = {}
        self._requested: _Response | None = None
        """We have asked for it, and it has not been created."""
        self._queued: deque[bytes] = deque()
        """Requests for a response. The service takes one at a time."""
        self._items: dict[int, str] = {}
        """The assistant item of each segment that is playing."""
        self._capturing = self._committed = False
        line.ended_handlers.append(self._truncate)

    @property
    def owes_reply(self) -> bool:
        responses = [*self._active.values(), self._requested]
        return bool(self._running or self._queued) or any(each and not each.aborted for each in responses)

    @property
    def awaits_tools(self) -> bool:
        return bool(self._running)

    def begin_utterance(self) -> None:
        self._drop_utterance()
        self._capturing = True
        super().begin_utterance()

    def end_utterance(self) -> None:
        self._capturing, self._committed = False, True
        self.when_up(partial(self.line.tell_after_audio, wire.COMMIT))

    def ask(self, text: str) -> None:
        self.send(wire.message("user", text))
        self.when_up(partial(self._respond, wire.RESPOND))

    def say(self, text: str) -> None:
        self.when_up(partial(self._respond, wire.recite(text)))

    def interrupt(self) -> None:
        self._drop_utterance()
        self._committed = False
        if self.brief.turns:
            self._utterances.fail_all(INTERRUPTED)
        self._abort(cancel_all=True)
        super().interrupt()

    def tools_changed(self) -> None:
        if self.is_up and self._offered != (tools := self.brief.tools.specs()):
            self._offered = tools
            self.line.tell(wire.session(self._config, self.brief, tools))

    async def dial(self) -> None:
        await self._open_link(self.link, self.brief.turns)

    def goodbye(self) -> bytes:
        return b""

    def disconnected(self) -> None:
        self._utterances.fail_all("the provider's session ended")
        self._calls = FunctionCalls(self.line, self.brief.tools, _KNOWN_CALLS)
        self._requested, self._committed = None, False
        for each in (self._running, self._active, self._queued, self._items):
            each.clear()

    def translate(self, segment: int, text: bytes) -> None:
        try:
            event = orjson.loads(text)
        except orjson.JSONDecodeError:
            event = None
        match event:
            case {"type": str(kind)} if segment:
                self._on_reply(segment, kind, event)
            case {"type": "error", "error": dict(details)}:
                self._on_error(details)
            case {"type": "session.created"}:
                self._offered = self.brief.tools.specs()
                self.line.tell(wire.session(self._config, self.brief, self._offered))
                for message in self.history:
                    self.line.tell(wire.message(message.role, message.text))
            case {"type": "session.updated"}:
                self.acknowledge()
            case {"type": "response.created", "response": {"id": str(response_id)}}:
                self._active[response_id] = response = self._requested or _Response(recital=False)
                self._requested = None
                if response.aborted:
                    self.line.tell(wire.cancel(response_id))
            case {"type": "response.done", "response": {"id": str()} as response}:
                self._on_done(response)
            case {"type": str(kind), "item_id": str(item_id)}:
                self._on_speech(kind.removeprefix(wire.TRANSCRIPT), item_id, event)
            case {"type": str()}:
                pass
            case _:
                self._malformed("a frame that is not a JSON event")

    def _on_speech(self, kind: str, item_id: str, event: dict[str, Any]) -> None:
        match kind:
            case "input_audio_buffer.speech_started":
                self._abort(cancel_all=False)
                self._utterances.begin(item_id)
            case "input_audio_buffer.committed" if self._committed:
                self._committed = False
                self._utterances.begin(item_id)
                if self.brief.answers:
                    self._respond(wire.RESPOND)
            case _ if item_id not in self._utterances:
                pass
            case "delta":
                self._utterances.extend(str(event.get("delta") or ""), item_id)
            case "completed":
                self._utterances.end(str(event.get("transcript") or ""), item_id)
            case "failed":
                self._utterances.end(key=item_id, error="the speech could not be transcribed")

    def _on_reply(self, segment: int, kind: str, event: dict[str, Any]) -> None:
        raw_id = str(event.get("response_id") or "")
        if response := self._active.get(raw_id):
            if response.aborted:
                return self.line.retire(segment)
            response.segment = segment
        if kind == "response.content_part.added":
            self.responses.audio_started(segment, raw_id, wire.RATE)
            if response and not response.recital:
                self._items[segment] = str(event.get("item_id"))
        elif kind.endswith("transcript.delta"):
            self.responses.text(segment, raw_id, str(event.get("delta") or ""))
        elif kind.endswith("transcript.done"):
            self.responses.final_text(segment, raw_id, str(event.get("transcript") or ""))
        elif kind.endswith("audio.delta"):
            self._malformed("audio that is not base64")
        return None

    def _on_done(self, done: dict[str, Any]) -> None:
        response = self._active.pop(done["id"], None) or _Response(recital=False)
        if isinstance(usage := done.get("usage"), dict):
            self.listener.on_usage(usage)
        results: dict[str, asyncio.Future[str]] = {}
        aborted = response.aborted or done.get("status") != "completed"
        output = done.get("output")
        for item in output if isinstance(output, list) else ():
            match item:
                case {"status": "completed", "call_id": str(id), "name": str(name), "arguments": str(text)}:
                    try:
                        results[id] = self._calls.begin(FunctionCall(id, name, text), aborted)
                    except ProviderError as error:
                        self.listener.on_error(error)
        if results:
            batch = self.line.spawn(self._answer(results, self.link.epoch))
            self._running |= set() if aborted else {batch}
        match done:
            case {"status": "failed", "status_details": {"error": dict(details)}}:
                self.listener.on_error(wire.error(details, self.link.log_id))
        if response.segment:
            self.line.close_segment(response.segment)
        self._respond()

    def _on_error(self, details: dict[str, Any]) -> None:
        """Our events are named for what their failure means."""
        error = wire.error(details, self.link.log_id)
        if details.get("event_id") == "respond":
            self._requested = None
            self._respond()
        if details.get("event_id") == "harmless" or error.code == "conversation_already_has_active_response":
            logger.debug("a request came too late: %s", error)
        elif error.code == "session_expired":
            self.lose(error)
        elif self.is_up:
            self.listener.on_error(error)
        else:
            self.fail(error)

    async def _answer(self, results: dict[str, asyncio.Future[str]], epoch: int) -> None:
        await asyncio.wait(results.values())
        wanted = (batch := asyncio.current_task()) in self._running
        self._running.discard(batch)
        if epoch == self.link.epoch and self.is_up:
            for call_id, result in results.items():
                self.line.tell(wire.tool_result(call_id, result.result()))
            if wanted:
                self._respond(wire.RESPOND)

    def _respond(self, request: bytes | None = None) -> None:
        if request and (request is not wire.RESPOND or request not in self._queued):
            self._queued.append(request)
        if self._queued and not self._active and not self._requested:
            request = self._queued.popleft()
            self._requested = _Response(recital=request is not wire.RESPOND)
            self.line.expect_reply()
            self.line.tell(request)

    def _abort(self, cancel_all: bool) -> None:
        """On speech the service cancels by itself, but only within the conversation."""
        self._running.clear()
        self._queued.clear()
        if self._requested:
            self._requested.aborted = True
        for response_id, response in self._active.items():
            if not response.aborted and (cancel_all or response.recital):
                self.line.tell(wire.cancel(response_id))
            response.aborted = True

    def _drop_utterance(self) -> None:
        if self._capturing and self.is_up:
            self.line.tell_after_audio(wire.CLEAR)
        self._capturing = False

    def _truncate(self, ended: Ended) -> None:
        item_id = self._items.pop(ended.segment, None)
        if item_id and ended.outcome == "retired" and (heard_ms := self.heard_ms(ended)) is not None:
            self.line.tell(wire.truncate(item_id, heard_ms))

    def _malformed(self, what: str) -> None:
        self.listener.on_error(ProviderError(f"OpenAI sent {what}", log_id=self.link.log_id))
