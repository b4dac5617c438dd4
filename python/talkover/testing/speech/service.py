"""What Doubao's speech services share: credentials, switches, and the ways to fail."""

import json
from abc import abstractmethod
from collections import deque
from collections.abc import Collection
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any, ClassVar, Literal, TypeAlias, TypeVar, Unpack

import orjson
from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator
from websockets.asyncio.server import ServerConnection
from websockets.datastructures import Headers

from talkover.testing.options import Failure
from talkover.testing.script import Script
from talkover.testing.scripted import ScriptedSession, ScriptedSimulator, Scripting
from talkover.testing.session import Event
from talkover.testing.simulator import S

SUCCESS = 20_000_000
UNKNOWN_EVENT = 987  # no service has it

Route: TypeAlias = Literal["frame", "session", "dialog", "connection", "finish", "drop"]
"""How a failure is told: an error frame; event 153, 599 or 51; a bad code on 152; or not at all."""


@dataclass(frozen=True, kw_only=True)
class SpeechQuirks:
    """One switch for each thing that the ASR, TTS, Dialogue or AST service may do, or may put up with."""

    compatible: bool = False  # allow unknown keys, nulls, an old Dialogue model and no goodbye
    gzip: bool = False  # JSON frames are compressed
    odd_audio: bool = False  # audio messages end inside a sample
    unknown_events: bool = False  # one precedes each event of a session
    revise_transcript: bool = True  # ASR, Dialogue: some guesses end in a wrong character
    repeat_definite: bool = False  # ASR: `single` results give the last finished sentence again
    bad_sentence_json: bool = False  # TTS: events 350 and 351 are cut short
    tts_ended: bool = False  # TTS: event 359 comes before 152
    repeat_speech_start: bool = False  # Dialogue: event 450 comes twice
    text_ends: Literal["first", "last", "either"] = "either"  # Dialogue: 559 before or after 359
    audio_in_sentence_end: bool = False  # AST: event 351 carries the last of the audio


class Refused(Exception):
    """The client broke a rule, and gets this error."""

    def __init__(self, detail: str, failure: Failure = Failure.BAD_PARAMETER) -> None:
        self.code, text = failure.value
        super().__init__(f"{text}: {detail}")


class Shape(BaseModel):
    """A JSON object from the client. Unknown keys and nulls pass only in compatibility mode."""

    model_config = ConfigDict(strict=True, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _known(cls, fields: Any, info: ValidationInfo) -> Any:
        if not isinstance(fields, dict):
            return fields
        odd = [key for key, value in fields.items() if value is None or key not in cls.model_fields]
        if odd and info.context is not None and not info.context.compatible:
            raise ValueError(f"{odd[0]} is unknown or null")
        return {key: value for key, value in fields.items() if key not in odd}


M = TypeVar("M", bound=Shape)


def check(shape: type[M], body: Event, quirks: SpeechQuirks, failure: Failure = Failure.BAD_PARAMETER) -> M:
    try:
        return shape.model_validate(body, context=quirks)
    except ValidationError as error:
        first = error.errors()[0]
        raise Refused(f"{'.'.join(map(str, first['loc'])) or 'payload'}: {first['msg']}", failure) from None


def parse(payload: bytes) -> Event:
    try:
        body = orjson.loads(payload)
    except orjson.JSONDecodeError:
        body = None
    if not isinstance(body, dict):
        raise Refused("the payload is not a JSON object", Failure.BAD_EVENT)
    return body


def header(headers: Headers, name: str) -> str:
    return ",".join(headers.get_all(name))


class SpeechSimulator(ScriptedSimulator[S]):
    log_id_header = "X-Tt-Logid"
    resources: ClassVar[Collection[str]]
    app_header: ClassVar[str]  # names the app beside an access token
    idle: float  # s on the simulator's clock for which the service waits for the client

    def __init__(
        self,
        script: Script = (),
        *,
        quirks: SpeechQuirks | None = None,
        idle: float | None = None,
        **options: Unpack[Scripting],
    ) -> None:
        super().__init__(script, **options)
        self.quirks = quirks or SpeechQuirks()
        self.idle = self.idle if idle is None else idle
        self.session_ids: list[str] = []
        self.failures: deque[tuple[Failure, Route | None]] = deque()

    def fail_next(self, failure: Failure, by: Route | None = None) -> None:
        """Fail the next session as it starts. Each call adds one."""
        self.failures.append((failure, by))

    def names_app(self, headers: Headers) -> bool:
        return bool(header(headers, self.app_header))

    def authorize(self, headers: Headers) -> HTTPStatus | None:
        key, token = header(headers, "X-Api-Key"), header(headers, "X-Api-Access-Key")
        one_scheme = not key and self.names_app(headers) if token else bool(key)
        form = "app-key" if token else "x-api-key"
        if not one_scheme or form not in self.auth.forms or self.auth.key not in (None, key or token):
            return HTTPStatus.UNAUTHORIZED
        granted = self.auth.enabled and header(headers, "X-Api-Resource-Id") in self.resources
        return None if granted else HTTPStatus.FORBIDDEN

    def explain(self, status: HTTPStatus, headers: Headers) -> str:
        resource = header(headers, "X-Api-Resource-Id")
        reasons = {
            HTTPStatus.UNAUTHORIZED: Failure.BAD_CREDENTIALS.value[1],
            HTTPStatus.FORBIDDEN: f"[resource_id={resource}] {Failure.NOT_GRANTED.value[1]}",
        }
        return json.dumps({"error": reasons.get(status, status.phrase)})


class SpeechSession(ScriptedSession):
    """One connection. Its `events` and `sent` are `{"type": name, "session_id": ..., "payload": ...}`."""

    timeout: ClassVar[Failure] = Failure.PACKET_TIMEOUT

    def __init__(self, simulator: SpeechSimulator[Any], socket: ServerConnection) -> None:
        super().__init__(simulator, socket, simulator.idle)
        self.quirks = simulator.quirks
        self.id = ""  # of the latest session on this connection
        self.config: Event = {}  # the payload that started it
        self._service = simulator

    @abstractmethod
    async def on_message(self, message: bytes) -> None:
        """Act on one message, or raise `Refused`."""

    @abstractmethod
    async def _error(self, code: int, message: str, by: Route | None) -> None:
        """Send an error. Without `by`, it takes the service's usual route."""

    async def receive(self, message: str | bytes) -> None:
        try:
            if isinstance(message, str):
                raise Refused("a text message", Failure.BAD_EVENT)
            await self.on_message(message)
        except Refused as refusal:
            self.fault("refused", str(refusal))
            await self._error(refusal.code, str(refusal), "frame")

    def tick(self) -> None:
        if not self._hung_up and self._is_idle():
            self.spawn(self.fail(self.timeout, by="frame"))

    async def send(self, message: str | bytes) -> None:
        """Send a raw WebSocket message."""
        await self._write(message)

    async def fail(self, failure: Failure, message: str | None = None, *, by: Route | None = None) -> None:
        """End the session with an error. After an error frame the socket drops."""
        code, text = failure.value
        if by == "drop":
            self.drop()
        else:
            await self._error(code, message or text, by)

    async def _doomed(self) -> bool:
        """Fail now if `fail_next` asked for it."""
        if not self._service.failures:
            return False
        failure, by = self._service.failures.popleft()
        await self.fail(failure, by=by)
        return True

    def _adopt(self, session_id: str, config: Event) -> None:
        if not session_id or session_id == self.id or session_id in self._service.session_ids:
            raise Refused("the session id is missing or was used before")
        if self._service.record:
            self._service.session_ids.append(session_id)
        self.id, self.config = session_id, config

    async def _hang_up(self) -> None:
        """Close the socket, once a stall is over."""
        await self.until(lambda: self._held is None, None)
        await self.close()


def whole_samples(pcm: bytes, width: int = 2) -> bytes:
    if len(pcm) % width:
        raise Refused("the PCM ends inside a sample", Failure.BAD_AUDIO)
    if pcm.startswith((b"RIFF", b"OggS")):
        raise Refused("a file's header was sent as PCM", Failure.BAD_AUDIO)
    return pcm
