"""One Duplex session: the service's events in, chunks out."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

import orjson

from talkover._core import Dialect
from talkover.engines.base import Brief, Listener, ToolSpec
from talkover.engines.doubao.duplex import wire
from talkover.engines.doubao.duplex.auth import Credentials
from talkover.engines.doubao.duplex.config import DuplexConfig
from talkover.engines.doubao.duplex.relay import Relay
from talkover.engines.doubao.duplex.transcripts import Transcripts
from talkover.engines.doubao.duplex.trigger import Trigger
from talkover.engines.doubao.duplex.wire import string
from talkover.engines.realtime import Limits, RealtimeConversation
from talkover.engines.realtime.calls import FunctionCall, FunctionCalls
from talkover.errors import ProviderError
from talkover.stream.endpoint import Endpoint
from talkover.stream.line import Line

logger = logging.getLogger(__name__)


class DuplexConversation(RealtimeConversation):
    def __init__(
        self,
        line: Line,
        brief: Brief,
        listener: Listener,
        config: DuplexConfig,
        endpoint: Endpoint,
        dialect: Dialect,
        credentials: Credentials,
    ) -> None:
        limits = Limits(config.connect_timeout_ms / 1000, config.idle_timeout_ms / 1000)
        super().__init__(line, brief, listener, limits, brief.voice or config.speaker)
        self._config = config
        self._endpoint = endpoint
        self._dialect = dialect
        self._credentials = credentials
        self._transcripts = Transcripts(line, config, listener.on_chunk)
        self._offered: Sequence[ToolSpec] = ()
        self._saying: str | None = None
        """Text that was committed for speech. The service sends no text events for it."""
        self._relay = None if brief.answers else Relay(line, admits=not brief.turns)
        self._trigger: Trigger | None = None
        self._updated: asyncio.Event | None = None
        self._calls: FunctionCalls | None = None
        self._question: str | None = None
        self._running: set[object] = set()
        """Batches of tool calls that are running, and whose turn still stands."""
        self._reply_due = 0.0
        """Tool results have gone, and until this time the audio that they cause is awaited."""
        self._replying = False
        """The service is in the middle of a reply."""
        self._aborted = False
        """The model's turn was cut, so calls that still come from it are not run."""

    @property
    def owes_reply(self) -> bool:
        return bool(self._running) or time.monotonic() < self._reply_due

    @property
    def awaits_tools(self) -> bool:
        return bool(self._running)

    @property
    def question(self) -> str | None:
        return self._question

    def say(self, text: str) -> None:
        self._saying = text
        self.line.expect_reply()
        self.send(wire.speech(text))

    def interrupt(self) -> None:
        self._running.clear()
        self._abort(calls_too=True)
        super().interrupt()

    async def rewrite(self, question: str, text: str) -> bool:
        if not self.is_up or (item_id := self._transcripts.item(question)) is None:
            return False
        self._updated = asyncio.Event()
        self.send(wire.item_update(item_id, text))
        with suppress(TimeoutError):
            async with asyncio.timeout(self._config.update_ack_timeout_ms / 1000):
                await self._updated.wait()
        if (kept := self.is_up and self._transcripts.item(question) is not None) and self.brief.trace:
            self.send(wire.item_retrieve(item_id))
        return kept

    async def play_trigger(self, recording: bytes, capacity: int) -> None:
        if self.is_up:
            self.touch()
            self._trigger = self._trigger or Trigger(self.line, self._config, self.listener.on_error)
            await self._trigger.play(recording, capacity)

    def tools_changed(self) -> None:
        if self.is_up and self._offered != (tools := self.brief.tools.specs()):
            self._offered = tools
            self.line.tell(wire.session("session.update", self._config, self.brief, tools))

    def park(self) -> bool:
        # The next call would take the rest of a trigger for speech, and could answer no call of this one.
        if not self.is_up or self._running or (self._trigger and self._trigger.is_playing):
            return False
        if self._replying:
            self.line.tell(wire.CANCEL)
        self._park()
        self._aborted = True
        return True

    async def take_over(self, parked: Self) -> bool:
        self._offered = parked._offered
        self._transcripts.follow(parked._transcripts)
        return await self._take_link(parked)

    async def dial(self) -> None:
        open_link = partial(self.link.open, self._endpoint, self._dialect, log_id_header=wire.LOG_ID_HEADER)
        await self._credentials.open(open_link)
        self._offered = self.brief.tools.specs()
        self.line.tell(wire.session("session.create", self._config, self.brief, self._offered, self.history))

    def goodbye(self) -> bytes:
        return wire.CLOSE

    def disconnected(self) -> None:
        self._abort(calls_too=False)
        if self._trigger is not None:
            self._trigger.end()
        self._trigger = self._calls = None
        self._transcripts.disconnected()

    def translate(self, segment: int, text: bytes) -> None:
        try:
            event = orjson.loads(text)
            kind = event["type"]
        except (orjson.JSONDecodeError, KeyError, TypeError):
            return self._malformed("a frame that is not a JSON event")
        if kind in ("session.created", "session.closed"):
            self._transcripts.namespace = self.namespace
            return self.acknowledge()
        if kind == "error":
            error = wire.error(event, self.link.log_id)
            return self.rest() if error.code == wire.IDLE_CODE else self.fail(error)
        if self.is_parked:
            return self._on_parked(segment, kind, event)
        if segment:
            return self._on_reply(segment, kind, event)
        if self.is_listening and str(kind).startswith(wire.TRANSCRIPT):
            return self._on_transcript(kind.removeprefix(wire.TRANSCRIPT), event)
        if self.is_listening:
            return self._on_other(kind, event)
        return None

    def _on_parked(self, segment: int, kind: str, event: dict[str, Any]) -> None:
        """The model may still answer the user's last words. Its speech is cut, and its calls are refused."""
        if segment:
            self.line.retire(segment)
        elif kind == "response.function_call_arguments.done":
            self._on_calls(event)

    def _on_reply(self, segment: int, kind: str, event: dict[str, Any]) -> None:
        raw_id, tts_type = string(event, "response_id"), string(event, "tts_type")
        if kind != "response.output_text.done":
            self._replying = kind != "response.output_audio.done"
        if self._relay and not self._relay.passes(segment, kind, tts_type, self._saying is not None):
            return
        match kind:
            case "response.output_text.delta":
                self.responses.text(segment, raw_id, string(event, "delta"))
            case "response.output_text.done":
                self.responses.final_text(segment, raw_id, string(event, "text"))
            case "response.output_audio.started":
                self._reply_due = 0.0
                self.responses.audio_started(segment, raw_id, wire.OUTPUT_RATE)
                if self._saying is not None and tts_type in ("chat_tts_text", ""):
                    text, self._saying = self._saying, None
                    self.responses.final_text(segment, raw_id, text)
            case "response.output_audio.delta":
                self._malformed("audio that is not base64")

    def _on_other(self, kind: str, event: dict[str, Any]) -> None:
        match kind:
            case "response.done":
                response = event.get("response")
                if isinstance(response, dict) and isinstance(usage := response.get("usage"), dict):
                    self.listener.on_usage(usage)
            case "response.function_call_arguments.done" if self.brief.answers:
                self._on_calls(event)
            case "conversation.item.updated" if self._updated:
                self._updated.set()
            case "conversation.item.retrieved" if self.brief.trace:
                logger.info("call %s reads back %s", self.brief.call_id, event.get("items"))

    def _on_transcript(self, stage: str, event: dict[str, Any]) -> None:
        raw_id = string(event, "item_id")
        if self._trigger is not None and self._trigger.hides(stage, raw_id):
            if stage == "failed":
                self.listener.on_error(wire.error(event, self.link.log_id))
            return
        match stage:
            case "delta":
                self._transcripts.delta(raw_id, string(event, "delta"))
            case "started":
                self.touch()
                self._abort(self._replying or self._aborted)
                self._transcripts.started(raw_id)
            case "completed":
                self._aborted = False
                self._transcripts.completed(raw_id, string(event, "transcript") or string(event, "text"))
            case "failed":
                self._transcripts.failed(raw_id, wire.error(event, self.link.log_id))

    def _abort(self, calls_too: bool) -> None:
        self._saying, self._reply_due, self._replying, self._aborted = None, 0.0, False, calls_too

    def _on_calls(self, event: dict[str, Any]) -> None:
        if self._calls is None:
            self._calls = FunctionCalls(self.line, self.brief.tools, self._config.max_command_calls)
        asked_by = string(event, "item_id") or string(event, "question_id")
        self._question = self._transcripts.route(asked_by) if asked_by else None
        items, results = event.get("items"), {}
        for item in items if isinstance(items, list) else [items]:
            if not isinstance(item, dict) or not (call_id := string(item, "call_id")):
                self._malformed("a function call without a call_id")
                continue
            try:
                call = FunctionCall(call_id, string(item, "name"), string(item, "arguments"))
                results[call_id] = self._calls.begin(call, self._aborted)
            except ProviderError:
                self._malformed("a call_id again, with another function call")
        if results:
            self._running.add(self.line.spawn(self._answer(results, self.link.epoch)))

    async def _answer(self, results: dict[str, asyncio.Future[str]], epoch: int) -> None:
        await asyncio.wait(results.values())
        wanted = (batch := asyncio.current_task()) in self._running
        self._running.discard(batch)
        if epoch == self.link.epoch and (self.is_up or self.is_parked):
            if wanted and not self._aborted:
                self._reply_due = time.monotonic() + self._config.response_timeout_ms / 1000
                self.line.expect_reply()
            self.touch()
            self.line.tell(wire.tool_results((id, result.result()) for id, result in results.items()))

    def _malformed(self, what: str) -> None:
        self.listener.on_error(ProviderError(f"Doubao sent {what}", log_id=self.link.log_id))
