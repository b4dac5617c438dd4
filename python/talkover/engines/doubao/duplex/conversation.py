"""One Duplex session: the service's events in, chunks out."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

import orjson

from talkover._core import Dialect
from talkover.engines.base import Brief, Listener, ToolSpec
from talkover.engines.doubao.duplex import wire
from talkover.engines.doubao.duplex.auth import Credentials
from talkover.engines.doubao.duplex.config import DuplexConfig
from talkover.engines.doubao.duplex.transcripts import Transcripts
from talkover.engines.doubao.duplex.wire import string
from talkover.engines.realtime import Limits, RealtimeConversation
from talkover.errors import ProviderError
from talkover.stream.endpoint import Endpoint
from talkover.stream.line import Line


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
        self._calls = 0
        """Batches of tool calls that are running."""
        self._answered = False
        """Tool results have gone, and the audio that they cause has not begun."""

    @property
    def owes_reply(self) -> bool:
        return self._calls > 0 or self._answered

    def say(self, text: str) -> None:
        self._saying = text
        self.line.expect_reply()
        self.send(wire.speech(text))

    def interrupt(self) -> None:
        self._saying, self._answered = None, False
        super().interrupt()

    def tools_changed(self) -> None:
        if self.is_up and self._offered != (tools := self.brief.tools.specs()):
            self._offered = tools
            self.line.tell(wire.session("session.update", self._config, self.brief, tools))

    async def dial(self) -> None:
        open_link = partial(self.link.open, self._endpoint, self._dialect, log_id_header=wire.LOG_ID_HEADER)
        await self._credentials.open(open_link)
        self._offered = self.brief.tools.specs()
        self.line.tell(wire.session("session.create", self._config, self.brief, self._offered))

    def goodbye(self) -> bytes:
        return wire.CLOSE

    def disconnected(self) -> None:
        self._saying, self._answered = None, False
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
        if segment:
            return self._on_reply(segment, kind, event)
        if self.is_listening:
            return self._on_other(kind, event)
        return None

    def _on_reply(self, segment: int, kind: str, event: dict[str, Any]) -> None:
        raw_id = string(event, "response_id")
        match kind:
            case "response.output_text.delta":
                self.responses.text(segment, raw_id, string(event, "delta"))
            case "response.output_text.done":
                self.responses.final_text(segment, raw_id, string(event, "text"))
            case "response.output_audio.started":
                self._answered = False
                self.responses.announce(segment, raw_id)
                if self._saying is not None and string(event, "tts_type") in ("chat_tts_text", ""):
                    text, self._saying = self._saying, None
                    self.responses.final_text(segment, raw_id, text)
            case "response.output_audio.delta":
                self._malformed("audio that is not base64")

    def _on_other(self, kind: str, event: dict[str, Any]) -> None:
        match kind:
            case "conversation.item.input_audio_transcription.delta":
                self._transcripts.delta(string(event, "item_id"), string(event, "delta"))
            case "conversation.item.input_audio_transcription.started":
                self.touch()
                self._saying, self._answered = None, False
                self._transcripts.started(string(event, "item_id"))
            case "conversation.item.input_audio_transcription.completed":
                text = string(event, "transcript") or string(event, "text")
                self._transcripts.completed(string(event, "item_id"), text)
            case "conversation.item.input_audio_transcription.failed":
                self._transcripts.failed(string(event, "item_id"), wire.error(event, self.link.log_id))
            case "response.done":
                response = event.get("response")
                if isinstance(response, dict) and isinstance(usage := response.get("usage"), dict):
                    self.listener.on_usage(usage)
            case "response.function_call_arguments.done":
                items = event.get("items")
                items = items if isinstance(items, list) else [items]
                calls = [item for item in items if isinstance(item, dict) and string(item, "call_id")]
                if len(calls) < len(items):
                    self._malformed("a function call without a call_id")
                if calls:
                    self._calls += 1
                    self.line.spawn(self._run(calls, self.link.epoch))

    async def _run(self, calls: list[dict[str, Any]], epoch: int) -> None:
        try:
            tools = self.brief.tools
            results = await asyncio.gather(
                *(tools.call(string(c, "name"), string(c, "arguments")) for c in calls)
            )
        finally:
            self._calls -= 1
        if epoch == self.link.epoch and self.is_up:
            self._answered = True
            self.line.expect_reply()
            self.send(wire.tool_results(zip((call["call_id"] for call in calls), results, strict=True)))

    def _malformed(self, what: str) -> None:
        self.listener.on_error(ProviderError(f"Doubao sent {what}", log_id=self.link.log_id))
