"""One Duplex connection: checks each client event, and has the listener and the speaker act on it."""

import asyncio
import base64
import json
import math
from collections import Counter
from time import monotonic
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError
from websockets.asyncio.server import ServerConnection

from talkover.testing.duplex import wire
from talkover.testing.duplex.history import History
from talkover.testing.duplex.listener import Listener
from talkover.testing.duplex.speaker import Speaker
from talkover.testing.duplex.uplink import WINDOW, Uplink
from talkover.testing.options import Failure
from talkover.testing.script import Answer, Turn
from talkover.testing.session import Event, Session

if TYPE_CHECKING:
    from talkover.testing.duplex.simulator import DuplexSimulator

GOODBYE = 1.0  # s that a client must wait for `session.closed`; published clients allow 2 to 3
NOTHING_DELETED = {"status_code": 40000010, "message": "empty conversation deleted messages"}


class _Refused(Exception):
    """The event gets error 45000000 with this message."""


class DuplexSession(Session):
    """With `automatic` off it still checks, records, opens and closes; the rest is left to the test."""

    def __init__(self, simulator: "DuplexSimulator", socket: ServerConnection) -> None:
        super().__init__(simulator, socket)
        self.automatic = simulator.automatic
        self.quirks = simulator.quirks
        self.timing = simulator.timing
        self.limits = simulator.limits
        self.id = f"dialog-{self.log_id}"
        self.config: Event = {}  # the latest `session.create` or `session.update`, as it came
        self.setup = wire.Setup(session=wire.Settings())
        self.muted = False
        self.answers = 0
        self.spoken: list[str] = []  # committed speech text
        self.tool_results: dict[str, str] = {}
        self.unanswered: dict[str, set[str]] = {}  # each open call id, with the ids that were sent beside it
        self.conversation = History()
        self.listener = Listener(self)
        self.speaker = Speaker(self)
        self._service = simulator
        self._uplink = Uplink(self.clock, self.limits)
        self._ids: Counter[str] = Counter()
        self._first_instructions = ""
        self._speech_text = ""
        self._last_turn = self.clock.now()
        self._created = self._said_goodbye = False
        self._closing_since: float | None = None

    @property
    def history(self) -> list[tuple[str, str]]:
        """The role and text of each message that the model knows, oldest first."""
        return [(m.role, m.known) for m in self.conversation.find([]) if m.known is not None]

    @property
    def instructions(self) -> str:
        """The instructions in force: an update does not reach the first turn."""
        return self.setup.session.instructions if self.answers else self._first_instructions

    async def send(self, event: Event | str | bytes) -> None:
        """Send an event as it is, or a string or bytes as a raw frame."""
        if not isinstance(event, dict):
            await self._write(event)
            return
        if event.get("type") == "response.function_call_arguments.done":
            batch = {item["call_id"] for item in event.get("items", ()) if item.get("call_id")}
            self.unanswered |= dict.fromkeys(batch, batch)
        await self._write(json.dumps(event, ensure_ascii=False, separators=(",", ":")), event)

    async def emit(self, type: str, **fields: Any) -> None:
        """Send an event as the service would: numbered, and with its keys in any order."""
        pairs = list({"type": type, "event_id": self.new_id("event"), **fields}.items())
        if self.quirks.shuffle_keys:
            self.random.shuffle(pairs)
        await self.send(dict(pairs))

    async def send_audio(self, audio: bytes, **fields: Any) -> None:
        """Send one audio delta."""
        await self.emit("response.output_audio.delta", delta=base64.b64encode(audio).decode(), **fields)

    async def hear(self, heard: str | Turn) -> None:
        """Act as if the user had said something. Returns once the transcript is sent."""
        await self.listener.hear(Turn(heard) if isinstance(heard, str) else heard)

    def say(self, answer: Answer) -> "asyncio.Future[Any]":
        """Begin a response. Await the result to wait until it has been sent or cut off."""
        return asyncio.gather(self.speaker.answer(answer), return_exceptions=True)

    async def fail(self, failure: Failure, message: str | None = None) -> None:
        """Send an error and drop the socket."""
        await self._error(failure, message)
        self.drop()

    async def expire(self) -> None:
        await self.close(1000, "connection expired")

    def new_id(self, kind: str) -> str:
        self._ids[kind] += 1
        return f"{kind}_{self._ids[kind]}"

    def next_turn(self) -> Turn:
        self.turns += 1
        self._last_turn = self.clock.now()
        return self._service.next_turn(self)

    async def receive(self, message: str | bytes) -> None:
        try:
            event = _parse(message)
            if self._closing_since is not None:
                self._record(event)
                self.fault("after-close", f"{event['type']} came after session.close")
                return
            if bool(self.config) == (event["type"] == "session.create"):
                raise _Refused("session.create must be the first event, and come only once")
            if self.config and not self._created and event["type"] != "session.close":
                self.fault("too-early", f"{event['type']} came before session.created")
            if event["type"] == "input_audio_buffer.append":
                await self._append(event)
            else:
                self._record(event)
                await self._control(event)
        except ValidationError as error:
            first = error.errors()[0]
            await self._refuse(f"invalid event payload: {'.'.join(map(str, first['loc']))}: {first['msg']}")
        except _Refused as refusal:
            await self._refuse(str(refusal))

    def tick(self) -> None:
        if not self._created or self._closing_since is not None or self._hung_up or self.closed:
            return
        if not self.muted and self._uplink.new_gap():
            self.fault("uplink-gap", f"no audio and no mute for {self.limits.gap} s")
        if not self.muted and self._uplink.timed_out():
            self.spawn(self.fail(Failure.NO_AUDIO))
        elif self.clock.now() - self._last_turn >= self.limits.no_turn:
            self.spawn(self.fail(Failure.NO_TURN))

    def left(self) -> None:
        if not self._created:
            return
        if self._closing_since is None:
            self.fault("no-close", "the socket closed without session.close")
        elif not self._said_goodbye and monotonic() - self._closing_since < GOODBYE:
            self.fault("no-close", "the socket closed without waiting for session.closed")

    async def _append(self, event: Event) -> None:
        try:
            pcm = base64.b64decode(event["audio"], validate=True)
        except (KeyError, TypeError, ValueError):
            raise _Refused("invalid event payload: audio is not base64") from None
        if len(pcm) % 2:
            raise _Refused(f"invalid event payload: {len(pcm)} bytes are not whole samples")
        self._record(event, pcm)
        if self._uplink.overflows(len(pcm)):
            raise _Refused(f"more than {self.limits.burst} s of audio within {WINDOW} s")
        if self.muted:
            self.fault("audio-while-muted", "audio came before input_audio_unmute.commit")
        elif self.automatic:
            await self.listener.feed(pcm)

    async def _control(self, event: Event) -> None:
        match event["type"]:
            case "session.create":
                await self._create(event)
            case "session.update":
                self._configure(event)
                await self._acknowledge(event, "session.updated", session={"id": self.id})
            case "session.close":
                self._closing_since = monotonic()
                self.speaker.stop()
                self.spawn(self._goodbye(event))
            case "input_audio_mute.commit" | "input_audio_unmute.commit" as type:
                self.muted = type == "input_audio_mute.commit"
                self._uplink.touch()
            case "input_audio_buffer.commit":
                await self._acknowledge(event, "input_audio_buffer.committed")
                if self.automatic:
                    await self.listener.commit()
            case "speech_text_buffer.append":
                self._speech_text += wire.Text.model_validate(event).text
            case "speech_text_buffer.commit":
                self._recite(self._speech_text + wire.Text.model_validate(event).text)
            case "speech_text_buffer.replacement.append" | "speech_text_buffer.replacement.commit":
                pass  # nobody has got a sound out of these with a live microphone
            case "response.cancel":
                if self.automatic:
                    await self.speaker.cancel()
                    if self.quirks.cancel_splits_transcript:
                        self.listener.restart()
            case "conversation.item.create":
                await self._create_items(event, wire.Items.model_validate(event).items)
            case "conversation.item.update":
                await self._update_items(event, wire.Items.model_validate(event).items)
            case "conversation.item.retrieve":
                found = self.conversation.find(_ids(event))
                await self._acknowledge(event, "conversation.item.retrieved", items=[m.item() for m in found])
            case "conversation.item.delete":
                gone = [message.item() for message in self.conversation.delete(_ids(event))]
                fields: Event = {"items": gone} if gone else NOTHING_DELETED
                await self._acknowledge(event, "conversation.item.deleted", **fields)
            case unknown:
                raise _Refused(f"unknown event name:{unknown}")

    def _configure(self, event: Event) -> None:
        setup = wire.Setup.model_validate(event)
        if "audio" not in setup.session.model_fields_set:
            setup.session.audio = self.setup.session.audio
        self.config, self.setup = event, setup
        if any("function" in tool for tool in setup.session.tools):
            self.fault("ignored", "a tool wrapped in a `function` object is never called")
        if setup.session.id and event["type"] == self.quirks.resume_in:
            self.id = setup.session.id
        self.conversation = self._service.dialogue(self.id)

    async def _create(self, event: Event) -> None:
        if self.quirks.require_extension and "extension" not in event:
            raise _Refused("invalid event payload: `extension` must sit beside `session`")
        self._configure(event)
        self._first_instructions = self.setup.session.instructions
        dialog = self.setup.extension.dialog
        if len(dialog.dialog_context) % 2:
            self.fault("ignored", "a dialog_context of odd length is discarded whole")
        else:
            for index, entry in enumerate(dialog.dialog_context):
                self.conversation.add(self.new_id("context"), ("user", "assistant")[index % 2], entry.text)
        self.ready = (
            self.timing.created == math.inf
        )  # otherwise a test's events must follow `session.created`
        if dialog.extra.get("enable_volc_websearch") and not dialog.extra.get("volc_websearch_api_key"):
            await self.fail(Failure.SEARCH_KEY)
        else:
            self.spawn(self._welcome(event))

    async def _welcome(self, event: Event) -> None:
        await self.clock.sleep(self.timing.created)
        self._created = self.ready = True
        self._uplink.touch()
        await self.emit("session.created", session={"id": self.id}, **self._echo(event))

    async def _goodbye(self, event: Event) -> None:
        if self.quirks.stray_errors:
            await self._error(Failure.STREAM_DONE)
        await self.clock.sleep(self.timing.closed)
        self._said_goodbye = True
        await self.emit("session.closed", **self._echo(event))

    def _recite(self, text: str) -> None:
        self._speech_text = ""
        self._last_turn = self.clock.now()
        if self._service.record:
            self.spoken.append(text)
        if self.automatic and text:
            self.listener.restart()
            self.speaker.recite(text)

    async def _create_items(self, event: Event, items: list[wire.Item]) -> None:
        if any(item.role == "tool" or item.call_id for item in items):
            self._take_results(items)
        elif not items or [item.role for item in items] != ["user", "assistant"] * (len(items) // 2):
            self.fault("ignored", "items that are not whole user and assistant pairs are dropped")
        else:
            known = self.quirks.created_items_reach_model
            added = [
                self.conversation.add(item.id or self.new_id("item"), item.role, item.text, known=known)
                for item in items
            ]
            await self._acknowledge(event, "conversation.item.added", items=[m.item() for m in added])

    def _take_results(self, items: list[wire.Item]) -> None:
        owed: set[str] = set()
        for item in items:
            if item.role == "tool" and item.content and item.call_id in self.unanswered:
                owed |= self.unanswered.pop(item.call_id)
                self.tool_results[item.call_id] = item.text
            elif item.call_id not in self.tool_results:
                self.fault("ignored", f"the result for call {item.call_id!r} is misshapen or answers no call")
        if missing := sorted(owed & self.unanswered.keys()):
            self.fault("split-results", f"the message lacks the results of {', '.join(missing)}")

    async def _update_items(self, event: Event, items: list[wire.Item]) -> None:
        for item in items:
            found = self.conversation.find([item.id])
            if self.automatic and not found:
                self.fault("ignored", f"there is no item {item.id!r} to update")
            for message in found:
                message.text = item.text
                if self.quirks.updated_items_reach_model:
                    message.known = item.text
        if self.quirks.ack_item_update:
            await self._acknowledge(event, "conversation.item.updated")

    def _echo(self, event: Event) -> Event:
        return {"event_id": event["event_id"]} if self.quirks.echo_event_id and "event_id" in event else {}

    async def _acknowledge(self, event: Event, type: str, **fields: Any) -> None:
        if self.automatic:
            await self.emit(type, **fields, **self._echo(event))

    async def _refuse(self, why: str) -> None:
        self.fault("refused", why)
        await self.fail(Failure.BAD_EVENT, why)

    async def _error(self, failure: Failure, message: str | None = None) -> None:
        code, message = failure.value[0], message or failure.value[1]
        if self.quirks.errors == "flat":
            await self.emit("error", status_code=code, message=message)
            return
        kind = "Bad Request" if str(code).startswith("4") else "Internal Server Error"
        shown = str(code) if self.quirks.errors == "string" else code
        await self.emit("error", error={"type": kind, "code": shown, "message": message})


def _parse(message: str | bytes) -> Event:
    if isinstance(message, bytes):
        raise _Refused("invalid event payload: a binary frame")
    try:
        event = json.loads(message)
    except ValueError:
        raise _Refused("invalid event payload: not JSON") from None
    if not isinstance(event, dict) or not isinstance(event.get("type"), str):
        raise _Refused("invalid event payload: not an object with a type")
    return event


def _ids(event: Event) -> list[str]:
    return [item.id for item in wire.Items.model_validate(event).items if item.id]
