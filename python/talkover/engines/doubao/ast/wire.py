"""The service's protobuf messages. The numbers are those of its schema."""

import struct
from typing import Any, NamedTuple

from talkover._core import Dialect, decode_protobuf, encode_protobuf
from talkover.engines.doubao import envelope
from talkover.engines.doubao.ast.config import AstConfig
from talkover.engines.doubao.errors import SUCCESS, failure
from talkover.errors import ProviderError

RESOURCE = "volc.service_type.10053"
RATE = 16_000
"""The one rate at which its PCM is 16-bit."""

SOURCE_START, SOURCE_DELTA, SOURCE_END = 650, 651, 652
TRANSLATION_START, TRANSLATION_DELTA, TRANSLATION_END = 653, 654, 655

_PACKET_MS = 80
_TURN_STALL_MS = 24 * 3600 * 1000
"""A reply that spans a whole turn is silent for as long as the speaker is."""


class Response(NamedTuple):
    event: int
    text: str
    error: ProviderError | None
    usage: dict[str, Any] | None


def _message(*fields: tuple[int, int | str | bytes | None]) -> bytes:
    return encode_protobuf([(n, v.encode() if isinstance(v, str) else v) for n, v in fields if v])


def request(event: int, session_id: str) -> bytes:
    return _message((1, _message((6, session_id))), (2, event))


def start(config: AstConfig, session_id: str, voice: str | None) -> bytes:
    glossary = [(10, _message((1, term), (2, translation))) for term, translation in config.glossary.items()]
    voice = voice if config.speech else None
    parameters = _message(
        (1, "s2s" if config.speech else "s2t"),
        (2, config.source_language),
        (3, config.target_language),
        (4, voice),
        (8, voice and config.tts_resource_id),
        (100, _message(*((9, word) for word in config.hotwords), *glossary)),
    )
    return request(envelope.START_SESSION, session_id) + _message(
        (3, _message((1, "talkover"))),
        (4, _message((4, "wav"), (5, "raw"), (7, 16_000), (8, 16), (9, 1))),
        (5, _message((4, "pcm"), (7, RATE)) if config.speech else None),
        (6, parameters),
    )


def dialect(config: AstConfig, session_id: str, one_reply: bool) -> Dialect:
    """Each sentence of speech is a reply, unless `one_reply` joins them."""
    kinds = {envelope.SPEECH: "audio", envelope.SENTENCE_START: "start"}
    kinds[envelope.SENTENCE_END] = "audio" if one_reply else "end"
    return Dialect(
        framing="protobuf",
        kinds=[(str(event), kind) for event, kind in kinds.items()],
        rate=RATE,
        packet_ms=_PACKET_MS,
        paced=config.paced,
        append=(request(envelope.TASK_REQUEST, session_id), b""),
        stall_ms=_TURN_STALL_MS if one_reply else config.response_timeout_ms,
    )


def read(message: bytes, log_id: str | None) -> Response:
    """A message that cannot be read is one with an error."""
    try:
        fields: dict[int, Any] = dict(decode_protobuf(message))
        meta: dict[int, Any] = dict(decode_protobuf(fields.get(1, b"")))
        event, code, error = fields.get(2, 0), meta.get(3, 0), None
        if code not in (0, SUCCESS) or event in (envelope.SESSION_CANCELED, envelope.SESSION_FAILED):
            error = failure(code, meta.get(4, b"the session failed").decode(errors="replace"), log_id)
        usage = _usage(meta[5]) if 5 in meta else None
        return Response(event, fields.get(4, b"").decode(errors="replace"), error, usage)
    except (ValueError, TypeError, AttributeError, struct.error):
        error = ProviderError("Doubao sent a message that is no translation", log_id=log_id, retryable=True)
        return Response(0, "", error, None)


def _usage(billing: bytes) -> dict[str, Any]:
    usage: dict[str, Any] = {}
    for number, value in decode_protobuf(billing):
        if number == 1 and isinstance(value, bytes):
            item: dict[int, Any] = dict(decode_protobuf(value))
            [usage[item.get(1, b"").decode()]] = struct.unpack("<f", item.get(2, bytes(4)))
        elif number == 2:
            usage["duration_ms"] = value
    return usage
