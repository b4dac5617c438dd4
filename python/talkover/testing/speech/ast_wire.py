"""The protobuf messages of the AST service, as dicts with the vendor's field names."""

import struct
from typing import Any, TypeAlias

from talkover._core import decode_protobuf, encode_protobuf
from talkover.testing.session import Event

Schema: TypeAlias = dict[int, tuple[str, Any]]
"""By field number, its name and its kind: a type, a schema, a list of one kind, or a `struct` format."""

AUDIO: Schema = {
    1: ("data", bytes),
    4: ("format", str),
    5: ("codec", str),
    7: ("rate", int),
    8: ("bits", int),
    9: ("channel", int),
    14: ("binary_data", bytes),
}
CORPUS: Schema = {
    1: ("context", str),
    2: ("boosting_table_id", str),
    3: ("boosting_table_name", str),
    9: ("hot_words_list", [str]),
    10: ("glossary_list", [{1: ("key", str), 2: ("value", str)}]),
    11: ("correct_words", str),
    12: ("regex_correct_table_id", str),
    13: ("regex_correct_table_name", str),
    14: ("glossary_table_id", str),
    15: ("glossary_table_name", str),
}
PARAMS: Schema = {
    1: ("mode", str),
    2: ("source_language", str),
    3: ("target_language", str),
    4: ("speaker_id", str),
    5: ("speech_rate", int),
    6: ("enable_source_language_detect", bool),
    7: ("is_custom_speaker", bool),
    8: ("tts_resource_id", str),
    80: ("extra", str),
    100: ("corpus", CORPUS),
}
REQUEST: Schema = {
    1: ("request_meta", {6: ("SessionID", str)}),
    2: ("event", int),
    3: ("user", {1: ("uid", str)}),
    4: ("source_audio", AUDIO),
    5: ("target_audio", AUDIO),
    6: ("request", PARAMS),
    7: ("denoise", bool),
}
BILLING: Schema = {1: ("Items", [{1: ("Unit", str), 2: ("Quantity", "<f")}]), 2: ("DurationMsec", int)}
META: Schema = {1: ("SessionID", str), 3: ("StatusCode", int), 4: ("Message", str), 5: ("Billing", BILLING)}
RESPONSE: Schema = {
    1: ("response_meta", META),
    2: ("event", int),
    3: ("data", bytes),
    4: ("text", str),
    5: ("start_time", int),
    6: ("end_time", int),
    7: ("spk_chg", bool),
    8: ("muted_duration_ms", int),
    9: ("speaker_id", str),
    10: ("detected_language", str),
    11: ("language_confidence", "<d"),
}
FIXED_WIRE_TYPES = {"<f": 5, "<d": 1}


def decode(message: bytes, schema: Schema) -> Event:
    """Skips unknown fields. Raises `ValueError`."""
    fields: Event = {}
    for number, value in decode_protobuf(message):
        if number in schema:
            name, kind = schema[number]
            if isinstance(kind, list):
                fields.setdefault(name, []).append(_read(name, kind[0], value))
            else:
                fields[name] = _read(name, kind, value)
    return fields


def encode(fields: Event, schema: Schema) -> bytes:
    """Leaves out zero and empty values, as proto3 does."""
    parts = []
    for number, (name, kind) in schema.items():
        if not (value := fields.get(name)):
            continue
        if isinstance(kind, list):
            parts += [_write(number, kind[0], each) for each in value]
        else:
            parts.append(_write(number, kind, value))
    return b"".join(parts)


def _read(name: str, kind: Any, value: Any) -> Any:
    if isinstance(value, int) != (kind in (int, bool)):
        raise ValueError(f"{name} has the wrong wire type")
    if isinstance(kind, dict):
        return decode(value, kind)
    if isinstance(kind, str):
        return struct.unpack(kind, value)[0]
    return value.decode() if kind is str else kind(value)


def _write(number: int, kind: Any, value: Any) -> bytes:
    if isinstance(kind, str):
        return bytes([number << 3 | FIXED_WIRE_TYPES[kind]]) + struct.pack(kind, value)
    if isinstance(kind, dict):
        value = encode(value, kind)
    return encode_protobuf([(number, value.encode() if kind is str else value)])
