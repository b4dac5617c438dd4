"""The services that speak the binary envelope, and the order of their connection and session events."""

import gzip
from abc import abstractmethod
from typing import Any, ClassVar, Literal

import orjson
from websockets.asyncio.server import ServerConnection

from talkover._core import decode_envelope
from talkover.engines.doubao.envelope import (
    CLIENT_AUDIO,
    CLIENT_JSON,
    ERROR,
    SERVER_AUDIO,
    SERVER_JSON,
    Frame,
)
from talkover.testing.options import Failure
from talkover.testing.session import Event
from talkover.testing.speech.service import (
    UNKNOWN_EVENT,
    Refused,
    Route,
    SpeechSession,
    SpeechSimulator,
    parse,
)

JSON_GZIP = b"\x11"  # the third byte of a compressed JSON frame

# fmt: off
NUMBERS = {
    "StartConnection": 1, "FinishConnection": 2,
    "ConnectionStarted": 50, "ConnectionFailed": 51, "ConnectionFinished": 52,
    "StartSession": 100, "CancelSession": 101, "FinishSession": 102,
    "SessionStarted": 150, "SessionCanceled": 151, "SessionFinished": 152, "SessionFailed": 153,
    "UsageResponse": 154, "TaskRequest": 200, "UpdateConfig": 201, "AudioMuted": 250, "ConfigUpdated": 251,
    "SayHello": 300, "TTSSentenceStart": 350, "TTSSentenceEnd": 351, "TTSResponse": 352, "TTSEnded": 359,
    "TTSSubtitle": 364, "EndASR": 400, "ASRInfo": 450, "ASRResponse": 451, "ASREnded": 459,
    "ChatTTSText": 500, "ChatTextQuery": 501, "ChatRAGText": 502,
    "ConversationCreate": 510, "ConversationUpdate": 511, "ConversationRetrieve": 512,
    "ConversationTruncate": 513, "ConversationDelete": 514, "ClientInterrupt": 515,
    "ChatResponse": 550, "ChatTextQueryConfirmed": 553, "ChatEnded": 559,
    "ConversationCreated": 567, "ConversationUpdated": 568, "ConversationRetrieved": 569,
    "ConversationTruncated": 570, "ConversationDeleted": 571, "DialogCommonError": 599,
    "SourceSubtitleStart": 650, "SourceSubtitleResponse": 651, "SourceSubtitleEnd": 652,
    "TranslationSubtitleStart": 653, "TranslationSubtitleResponse": 654, "TranslationSubtitleEnd": 655,
}
# fmt: on
NAMES = {number: name for name, number in NUMBERS.items()}


def identify(event: str | int) -> tuple[str, int]:
    """The name and number of an event that is given by either."""
    return (event, NUMBERS[event]) if isinstance(event, str) else (NAMES.get(event, str(event)), event)


class EnvelopeSession(SpeechSession):
    @abstractmethod
    async def on_frame(self, frame: Frame) -> None:
        """Act on a client's JSON or audio frame, or raise `Refused`."""

    async def on_message(self, message: bytes) -> None:
        try:
            frame = Frame._make(decode_envelope(message))
        except ValueError as error:
            raise Refused(f"unable to decode V1 protocol message: {error}", Failure.BAD_EVENT) from None
        if frame.kind != CLIENT_AUDIO and (frame.kind, message[2] >> 4) != (CLIENT_JSON, 1):
            raise Refused("the frame is neither a client's JSON nor its audio", Failure.BAD_EVENT)
        await self.on_frame(frame)

    async def _send_frame(self, frame: Frame, type: str, payload: Event | bytes) -> None:
        if self.quirks.gzip and frame.kind == SERVER_JSON:
            message = frame._replace(payload=gzip.compress(frame.payload)).encode()
            message = message[:2] + JSON_GZIP + message[3:]
        else:
            message = frame.encode()
        await self._write(message, {"type": type, "session_id": frame.id, "payload": payload})

    async def _error(self, code: int, message: str, by: Route | None) -> None:
        body = {"error": message}
        await self._send_frame(Frame(ERROR, orjson.dumps(body), code=code), "Error", {"code": code, **body})
        self.drop()


State = Literal["new", "connecting", "connected", "starting", "active", "finishing", "finished"]
ALLOWED: dict[str, State] = {
    "StartConnection": "new",
    "StartSession": "connected",
    "FinishConnection": "connected",
}
"""The state in which each may come. Every other event needs an active session."""


class EventSession(EnvelopeSession):
    """A connection that runs one session after another."""

    events_taken: ClassVar[tuple[str, ...]]  # by an active session

    def __init__(self, simulator: SpeechSimulator[Any], socket: ServerConnection) -> None:
        super().__init__(simulator, socket)
        self.state: State = "new"
        self._failed_id: str | None = None

    @abstractmethod
    def on_start(self, body: Event) -> Event:
        """Check a StartSession, and give the payload of SessionStarted."""

    @abstractmethod
    async def on_event(self, name: str, body: Event) -> None:
        """Act on one of `events_taken`."""

    @abstractmethod
    def _failure(self, code: int, message: str) -> Event:
        """The payload of events 51 and 153."""

    async def on_audio(self, audio: bytes) -> None:
        raise Refused("this service takes no audio")

    async def emit(self, event: str | int, body: Event | bytes | None = None) -> None:
        """Send an event of the latest session, given by name or number. Bytes go as they are."""
        name, number = identify(event)
        if self.quirks.unknown_events and self.state == "active" and number != UNKNOWN_EVENT:
            await self.emit(UNKNOWN_EVENT)
        body = {} if body is None else body
        payload = body if isinstance(body, bytes) else orjson.dumps(body)
        kind = SERVER_AUDIO if name == "TTSResponse" else SERVER_JSON
        owner = self.log_id if name.startswith("Connection") else self.id
        await self._send_frame(Frame(kind, payload, number, owner), name, body)

    async def send_audio(self, audio: bytes) -> None:
        await self.emit("TTSResponse", audio)

    async def on_frame(self, frame: Frame) -> None:
        name = NAMES.get(frame.event or 0, "")
        is_audio = frame.kind == CLIENT_AUDIO
        known = name == "TaskRequest" if is_audio else name in ALLOWED or name in self.events_taken
        if not known or frame.last or frame.sequence is not None:
            raise Refused(f"event {frame.event} is unknown, or in the wrong kind of frame", Failure.BAD_EVENT)
        body = {} if is_audio else parse(frame.payload)
        if not is_audio:
            self._record({"type": name, "session_id": frame.id, "payload": body})
        if name not in ALLOWED and frame.id == self._failed_id:
            return  # it crossed the failure on the wire
        if name == "CancelSession" and frame.id == self.id and self.state in ("finishing", "connected"):
            return  # too late, and what the service then does is not known
        if self.state != ALLOWED.get(name, "active"):
            raise Refused(f"{name} came while {self.state}")
        if name not in ALLOWED and frame.id != self.id:
            raise Refused(f"{name} has the id of another session")
        if is_audio:
            await self.on_audio(frame.payload)
        elif name in ALLOWED:
            await self._step(name, frame.id, body)
        else:
            await self.on_event(name, body)

    async def _step(self, name: str, session_id: str, body: Event) -> None:
        self._touch()
        failures = self._service.failures
        if name == "StartConnection":
            self.state = "connecting"
            if not (failures and failures[0][1] == "connection" and await self._doomed()):
                self.spawn(self._become("connected", "ConnectionStarted", {}, self.timing.created))
        elif name == "StartSession":
            self._adopt(session_id, body)
            started = self.on_start(body)
            self.state = "starting"
            if not await self._doomed():
                self._speak(self._become("active", "SessionStarted", started, self.timing.created))
        else:
            await self._become("finished", "ConnectionFinished", {}, 0)

    async def _become(self, state: State, event: str, body: Event, delay: float) -> None:
        await self.clock.sleep(delay)
        self._touch()
        await self.emit(event, body)
        self.state = state
        self.ready |= state == "active"
        self._simulator.changes.notify()

    async def _error(self, code: int, message: str, by: Route | None) -> None:
        self._hush()
        self.state, self._failed_id, self.ready = "connected", self.id, True
        match by:
            case "session" | None:
                await self.emit("SessionFailed", self._failure(code, message))
            case "finish":
                await self.emit("SessionFinished", {"status_code": code, "message": message})
            case "dialog":
                await self.emit("DialogCommonError", {"status_code": str(code), "message": message})
            case "connection":
                await self.emit("ConnectionFailed", self._failure(code, message))
                self.drop()
            case _:
                await super()._error(code, message, by)
