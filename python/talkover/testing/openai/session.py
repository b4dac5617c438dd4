"""One OpenAI Realtime connection: checks each client event, and keeps the conversation."""

import asyncio
import base64
import io
import math
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs, urlsplit

import orjson
from pydantic import ValidationError
from websockets.asyncio.server import ServerConnection

from talkover.testing import voice
from talkover.testing.hearing import Heard, Hearing
from talkover.testing.openai import wire
from talkover.testing.openai.responder import G711_RATE, Responder
from talkover.testing.openai.wire import Refused
from talkover.testing.script import Answer, Reply
from talkover.testing.scripted import ScriptedSession
from talkover.testing.session import Event

if TYPE_CHECKING:
    from talkover.testing.openai.simulator import OpenAISimulator

LIFETIME = 3600  # s that a session may last
TRANSCRIPTION = "conversation.item.input_audio_transcription"


class OpenAISession(ScriptedSession):
    def __init__(self, simulator: "OpenAISimulator", socket: ServerConnection) -> None:
        super().__init__(simulator, socket, simulator.idle)
        self.quirks = simulator.quirks
        [model, *_] = parse_qs(urlsplit(self.path).query).get("model", ["gpt-realtime"])
        self.settings = wire.Settings(type="realtime", model=model)
        self.config: Event = {}  # the `session` of the latest update, as it came
        self.items: dict[str, Event] = {}  # the conversation, oldest first
        self.lengths: dict[str, float] = {}  # ms of audio in each assistant item
        self.tool_results: dict[str, str] = {}
        self._responses: dict[str, Responder] = {}
        self._due: list[Answer] = []  # what the next response says, if the script has decided
        self._late: list[Event] = []  # transcripts that wait for a response to end
        self._item_id = ""  # of the utterance under way
        self._buffered = False
        self._expires = self.clock.now() + LIFETIME
        self._rate = 0
        self._configure()
        self.spawn(self._greet())

    @property
    def history(self) -> list[tuple[str, str]]:
        """The role and text of each message, oldest first. A truncated one has no text."""
        return [
            (
                item["role"],
                "".join(part.get("text") or part.get("transcript") or "" for part in item["content"]),
            )
            for item in self.items.values()
            if item["type"] == "message"
        ]

    @property
    def instructions(self) -> str:
        return self.settings.instructions

    async def send(self, event: Event | str | bytes) -> None:
        """Send an event as it is, or a string or bytes as a raw frame."""
        if isinstance(event, dict):
            await self._write(orjson.dumps(event).decode(), event)
        else:
            await self._write(event)

    async def emit(self, type: str, **fields: Any) -> None:
        for name, beta in wire.BETA_NAMES.items() if self.quirks.beta_names else ():
            type = type.replace(name, beta)
        await self.send({"type": type, "event_id": self.new_id("event"), **fields})

    async def error(
        self, code: str, message: str, type: str = "invalid_request_error", **fields: Any
    ) -> None:
        """Send an error. The session goes on."""
        await self.emit("error", error={"type": type, "code": code, "message": message, **fields})

    async def expire(self) -> None:
        await self.error("session_expired", "Your session hit the maximum duration of 60 minutes.")
        await self.close(1001)

    def say(self, answer: Answer, options: wire.Response | None = None) -> "asyncio.Future[Any]":
        """Begin a response. Await the result to wait until it is done."""
        responder = Responder(self, self.new_id("resp"), options or wire.Response())
        self._responses[responder.id] = responder
        reply = self._resolve(answer)
        if isinstance(reply, Reply) and reply.calls:
            self._due = [reply.then]
        return asyncio.gather(self.spawn(responder.run(reply)), return_exceptions=True)

    async def add(self, item: Event) -> None:
        previous = next(reversed(self.items), None)
        self.items[item["id"]] = item
        await self.emit("conversation.item.added", previous_item_id=previous, item=dict(item))

    async def finish(self, responder: Responder, response: Event) -> None:
        del self._responses[responder.id]
        await self.emit("response.done", response=response)
        while self._late:
            await self.emit(**self._late.pop(0))

    async def receive(self, message: str | bytes) -> None:
        event: Event = {}
        try:
            event = _parse(message)
            await self._act(event)
            return
        except ValidationError as error:
            first = error.errors()[0]
            refusal = Refused(f"{'.'.join(map(str, first['loc']))}: {first['msg']}")
        except Refused as error:
            refusal = error
        if refusal.fault:
            self.fault("refused", f"{event.get('type', 'a message')}: {refusal}")
        await self.error(refusal.code, str(refusal), event_id=event.get("event_id"))

    def tick(self) -> None:
        if self.clock.now() >= self._expires:
            self._expires = math.inf
            self.spawn(self.expire())
        elif self._is_idle():
            self.drop()

    async def on_heard(self, heard: Heard) -> None:
        vad = self.settings.audio.input.turn_detection
        if heard.stage == "start":
            self._item_id = self.new_id("item")
            if vad:
                await self._tell_buffer("speech_started", audio_start_ms=heard.start_ms)
            if vad and vad.interrupt_response and (active := self._active()):
                active.cancelled = "turn_detected"
        elif heard.stage == "end":
            if vad:
                await self._tell_buffer("speech_stopped", audio_end_ms=self.hearing.ms)
            await self._add_utterance(heard.text, failed=heard.turn.transcript == "failed")
            self._due = [heard.turn.reply]
            if vad and vad.create_response:
                self.spawn(self._answer_when_free())

    async def _greet(self) -> None:
        await self.clock.sleep(self.timing.created)
        await self._describe("session.created")

    async def _describe(self, type: str) -> None:
        about = {"id": f"sess_{self.log_id}", "object": "realtime.session"}
        await self.emit(type, session=self.settings.model_dump() | about)

    async def _act(self, event: Event) -> None:
        if event["type"] == "input_audio_buffer.append":
            await self._append(event)
            return
        self._record(event)
        match event["type"]:
            case "session.update":
                await self._update(event.get("session"))
            case "input_audio_buffer.commit":
                await self._commit_buffer()
            case "input_audio_buffer.clear":
                self.hearing.forget()
                self._buffered = False
                await self.emit("input_audio_buffer.cleared")
            case "conversation.item.create":
                await self._create(wire.Item.model_validate(event.get("item")))
            case "conversation.item.truncate":
                await self._truncate(wire.Truncate.model_validate(event))
            case "conversation.item.retrieve":
                await self.emit("conversation.item.retrieved", item=self._find(event.get("item_id")))
            case "conversation.item.delete":
                del self.items[self._find(event.get("item_id"))["id"]]
                await self.emit("conversation.item.deleted", item_id=event["item_id"])
            case "response.create":
                self._respond(wire.Response.model_validate(event.get("response", {})))
            case "response.cancel":
                named = event.get("response_id")
                if not (response := self._responses.get(str(named)) if named else self._active()):
                    raise Refused("no active response", "response_cancel_not_active", fault=False)
                response.cancelled = response.cancelled or "client_cancelled"
            case _:
                raise Refused("the type is unknown")

    async def _update(self, update: Any) -> None:
        if not isinstance(update, dict) or "type" not in update:
            raise Refused("session.type is required", "missing_required_parameter")
        settings = wire.Settings.model_validate(wire.merge(self.settings.model_dump(), update))
        if settings.model != self.settings.model:
            raise Refused("the model cannot change")
        if self.lengths and settings.audio.output.voice != self.settings.audio.output.voice:
            raise Refused("the voice cannot change once it has spoken", "cannot_update_voice")
        self.settings, self.config, self.ready = settings, update, True
        self._configure()
        await self.until(lambda: self._ids["event"], None)
        await self._describe("session.updated")

    def _configure(self) -> None:
        audio = self.settings.audio.input
        rate = voice.RATE if audio.format.type == "audio/pcm" else G711_RATE
        if rate != self._rate:
            self._rate, self.hearing = rate, Hearing(self.next_turn, rate, math.inf)
        vad = audio.turn_detection
        self.hearing.pause = (
            ((vad.silence_duration_ms or 0) / 1000 or self.timing.end_of_turn) if vad else math.inf
        )

    async def _append(self, event: Event) -> None:
        try:
            pcm = base64.b64decode(event["audio"], validate=True)
        except (KeyError, TypeError, ValueError):
            raise Refused("audio is not base64") from None
        if law := voice.FILES.get(self.settings.audio.input.format.type.removeprefix("audio/")):
            raw = {"format": law[0], "subtype": law[1], "samplerate": G711_RATE, "channels": 1}
            pcm = bytes(voice.codecs().read(io.BytesIO(pcm), dtype="int16", **raw)[0])
        elif len(pcm) % 2:
            raise Refused("the audio ends inside a sample")
        self._record(event, pcm)
        self._touch()
        self._buffered |= bool(pcm)
        self.ready = True
        await self._listen(pcm)

    async def _commit_buffer(self) -> None:
        if not self._buffered:
            raced = self.settings.audio.input.turn_detection is not None
            raise Refused("the buffer is empty", "input_audio_buffer_commit_empty", fault=not raced)
        if self.hearing.turn:
            await self._commit()
        elif self.automatic:
            self._item_id = self.new_id("item")
            await self._add_utterance("", failed=False)
        self._buffered = False

    async def _tell_buffer(self, what: str, **fields: Any) -> None:
        await self.emit(f"input_audio_buffer.{what}", item_id=self._item_id, **fields)

    async def _add_utterance(self, text: str, *, failed: bool) -> None:
        self._buffered = False
        await self._tell_buffer("committed", previous_item_id=next(reversed(self.items), None))
        content = [{"type": "input_audio", "transcript": None}]
        item = {
            "id": self._item_id,
            "type": "message",
            "role": "user",
            "status": "completed",
            "content": content,
        }
        await self.add(item)
        await self.emit("conversation.item.done", item=dict(item))
        item["content"] = [{"type": "input_audio", "transcript": text}]
        if self.settings.audio.input.transcription is None:
            return
        at = {"item_id": self._item_id, "content_index": 0}
        for delta in voice.deltas(text):
            await self.emit(f"{TRANSCRIPTION}.delta", **at, delta=delta)
        outcome: Event = {"transcript": text, "usage": {"type": "duration", "seconds": 1}}
        if failed:
            outcome = {"error": {"type": "transcription_error", "message": "nothing was recognised"}}
        self._late.append({"type": f"{TRANSCRIPTION}.{'failed' if failed else 'completed'}", **at, **outcome})
        if not self.quirks.late_transcript:
            await self.emit(**self._late.pop())

    async def _create(self, item: wire.Item) -> None:
        if item.id in self.items:
            raise Refused(f"there is an item {item.id!r} already", "item_create_duplicate_item_id")
        if item.type == "message":
            if not item.role or any(
                (part.type == "output_text") != (item.role == "assistant") for part in item.content
            ):
                raise Refused("the assistant's content is output_text, and no other role's is")
        elif item.type == "function_call_output":
            calls = {known["call_id"] for known in self.items.values() if known["type"] == "function_call"}
            if item.call_id not in calls or item.call_id in self.tool_results:
                raise Refused(f"call {item.call_id!r} is unknown or has its output", "invalid_tool_call_id")
            self.tool_results[item.call_id] = item.output
        created = item.model_dump(exclude_unset=True) | {
            "id": item.id or self.new_id("item"),
            "status": "completed",
        }
        if item.role == "user":
            self._due = []
        await self.add({"content": [], **created} if item.type == "message" else created)
        await self.emit("conversation.item.done", item=created)

    def _find(self, item_id: object) -> Event:
        if not (item := self.items.get(str(item_id))):
            raise Refused(f"there is no item {item_id!r}", "item_not_found")
        return item

    async def _truncate(self, cut: wire.Truncate) -> None:
        item, length = self._find(cut.item_id), round(self.lengths.get(cut.item_id, 0), 3)
        if not length:
            raise Refused(f"{cut.item_id} is no assistant message with audio", "unsupported_content_type")
        if cut.audio_end_ms > length:
            raise Refused(f"Audio content of {int(length)}ms is already shorter than {cut.audio_end_ms}ms")
        if self.quirks.reject_truncate:
            raise Refused("the item cannot be truncated", fault=False)
        self.lengths[cut.item_id], item["content"] = cut.audio_end_ms, [{"type": "output_audio"}]
        await self.emit("conversation.item.truncated", **cut.model_dump())

    def _active(self) -> Responder | None:
        """The response that writes to the conversation."""
        return next((r for r in self._responses.values() if r.options.conversation == "auto"), None)

    def _respond(self, options: wire.Response) -> None:
        if options.conversation == "auto" and self._active():
            raise Refused(
                "a response is in progress", "conversation_already_has_active_response", fault=False
            )
        if not self.automatic:
            return
        if options.conversation == "none":
            parts = [part for item in options.input for part in item.get("content", ())]
            self.say("".join(part.get("text", "") for part in parts) or options.instructions, options)
        else:
            self.say(self._due.pop() if self._due else self.next_turn().reply, options)

    async def _answer_when_free(self) -> None:
        await self.until(lambda: not self._active(), None)
        if self._due and (answer := self._due.pop()) is not None:
            self.say(answer)


def _parse(message: str | bytes) -> Event:
    try:
        event = orjson.loads(message) if isinstance(message, str) else None
    except orjson.JSONDecodeError:
        event = None
    if not isinstance(event, dict) or not isinstance(event.get("type"), str):
        raise Refused("a message is a JSON object with a type, in a text frame", "invalid_json")
    return event
