"""The frames of the ASR, TTS and Dialogue services. `rust/core/src/provider/envelope.rs` has the layout."""

from typing import Any, NamedTuple

import orjson

from talkover._core import decode_envelope, encode_envelope
from talkover.engines.doubao.errors import SUCCESS, failure
from talkover.errors import ProviderError

CLIENT_JSON, CLIENT_AUDIO, SERVER_JSON, SERVER_AUDIO, ERROR = 0x1, 0x2, 0x9, 0xB, 0xF

START_CONNECTION, FINISH_CONNECTION = 1, 2
CONNECTION_STARTED, CONNECTION_FAILED, CONNECTION_FINISHED = 50, 51, 52
START_SESSION, CANCEL_SESSION, FINISH_SESSION = 100, 101, 102
SESSION_STARTED, SESSION_CANCELED, SESSION_FINISHED, SESSION_FAILED, USAGE = 150, 151, 152, 153, 154
TASK_REQUEST = 200
SENTENCE_START, SENTENCE_END, SPEECH = 350, 351, 352
DIALOG_ERROR = 599


class Frame(NamedTuple):
    kind: int
    payload: bytes = b""
    """Never compressed."""
    event: int | None = None
    id: str = ""
    """The connection's for events 50 to 52, and otherwise the session's."""
    sequence: int | None = None
    last: bool = False
    code: int | None = None
    """Of an error frame."""

    def encode(self) -> bytes:
        return encode_envelope(*self)

    def body(self) -> dict[str, Any]:
        """The payload's JSON object, or an empty one: the services do send payloads that are not."""
        try:
            body = orjson.loads(self.payload)
        except orjson.JSONDecodeError:
            return {}
        return body if isinstance(body, dict) else {}

    def error(self, log_id: str | None) -> ProviderError | None:
        """The failure that this frame reports, if it reports one."""
        failed = self.kind == ERROR or self.event in (CONNECTION_FAILED, SESSION_FAILED, DIALOG_ERROR)
        if not failed and self.event != SESSION_FINISHED:
            return None
        body = self.body()
        code = self.code or body.get("status_code")
        if not failed and code in (None, 0, SUCCESS, str(SUCCESS)):
            return None
        message = body.get("error") or body.get("message") or self.payload.decode(errors="replace")
        return failure(code, str(message), log_id)


def read(message: bytes, log_id: str | None = None) -> Frame:
    """Raises `ProviderError` if `message` is not a frame."""
    try:
        return Frame._make(decode_envelope(message))
    except ValueError as error:
        raise ProviderError(f"Doubao sent a bad frame: {error}", log_id=log_id, retryable=True) from None


def event(number: int, session_id: str = "", body: dict[str, Any] | None = None) -> bytes:
    """A client's event."""
    return Frame(CLIENT_JSON, orjson.dumps(body or {}), number, session_id).encode()


def audio_head(session_id: str | None = None) -> bytes:
    """What precedes an audio packet's length, for `Dialect.append`. Without a session it is unnumbered."""
    return Frame(CLIENT_AUDIO, b"", TASK_REQUEST if session_id else None, session_id or "").encode()[:-4]
