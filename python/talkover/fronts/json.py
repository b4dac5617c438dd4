"""JSON from a device or a REST client."""

from typing import Any

import orjson

from talkover.errors import InputError

MAX_DEPTH = 64
"""Levels of arrays and objects. A tool's schema has about ten, and orjson can write back only 255."""


def read_json(text: bytes) -> Any:
    """Raises `InputError`, whose message says what `text` is: not JSON, or too deep."""
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        if "depth" not in error.msg and "recursion" not in error.msg:
            raise InputError(f"not valid JSON: {error}") from None
    else:
        if not _is_too_deep(value):
            return value
    raise InputError(f"JSON nested deeper than {MAX_DEPTH} levels")


def _is_too_deep(value: Any) -> bool:
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        members = (outer.values() if isinstance(outer, dict) else outer for outer in level)
        if not (level := [inner for values in members for inner in values if isinstance(inner, dict | list)]):
            return False
    return True
