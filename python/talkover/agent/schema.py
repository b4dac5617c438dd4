"""Checks a model's arguments against a JSON Schema that somebody else wrote.

A general validator would fetch references, run regular expressions and take exponential time on a schema
made for it. This one does a bounded amount of work, and lets through whatever it does not understand:
a keyword that it does not know, or one whose value is malformed, forbids nothing.
"""

import operator
import reprlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from talkover.errors import ToolError

MAX_STEPS = 10_000
"""Values and pieces of schema looked at in one check: about 10 ms. Usual arguments take dozens."""
MAX_DEPTH = 64
"""Levels of schema and value, well within the interpreter's stack."""
_MAX_REFERENCE = 200
"""Characters. A longer one is not followed."""

_NUMBER = (int, float)
_TYPES: dict[str, tuple[type, ...]] = {
    "null": (type(None),),
    "boolean": (bool,),
    "integer": (int,),
    "number": _NUMBER,
    "string": (str,),
    "array": (list,),
    "object": (dict,),
}
_RANGE = (
    ("minimum", operator.ge),
    ("maximum", operator.le),
    ("exclusiveMinimum", operator.gt),
    ("exclusiveMaximum", operator.lt),
)
_BOUNDS: dict[type, tuple[tuple[str, Callable[[Any, Any], bool]], ...]] = {
    int: _RANGE,
    float: _RANGE,
    str: (("minLength", operator.ge), ("maxLength", operator.le)),
    list: (("minItems", operator.ge), ("maxItems", operator.le)),
}

_Path = tuple[str | int, ...]


class _Fault(NamedTuple):
    path: _Path
    rule: str
    detail: Any


def check(schema: dict[str, Any], arguments: dict[str, Any]) -> None:
    """Raise `ToolError`, with words that help a model to try again, unless the arguments fit."""
    if fault := next(_Check(schema).faults(schema, arguments, (), 0), None):
        place = ".".join(map(str, fault.path)) + ": " if fault.path else ""
        raise ToolError(f"bad arguments: {place}{fault.rule} {reprlib.repr(fault.detail)}")


class _Check:
    def __init__(self, root: dict[str, Any]) -> None:
        self._root = root
        self._steps = 0

    def faults(self, schema: Any, value: Any, path: _Path, depth: int) -> Iterator[_Fault]:
        self._step(depth)
        if schema is False:
            yield _Fault(path, "must be left out, but is", value)
        if not isinstance(schema, dict):
            return
        depth += 1
        kinds = schema.get("type", [])
        if isinstance(kinds, str | list) and kinds:
            named = [kinds] if isinstance(kinds, str) else kinds
            if not any(_is_a(kind, value) for kind in self._each(named)):
                yield _Fault(path, "must be of type", kinds)
        choices = schema.get("enum")
        if isinstance(choices, list) and not any(self._same(value, choice, depth) for choice in choices):
            yield _Fault(path, "must be one of", choices)
        if "const" in schema and not self._same(value, schema["const"], depth):
            yield _Fault(path, "must be", schema["const"])
        for keyword, holds in _BOUNDS.get(type(value), ()):
            limit = schema.get(keyword)
            if type(limit) in _NUMBER and not holds(value if type(value) in _NUMBER else len(value), limit):
                yield _Fault(path, f"breaks {keyword}", limit)
        for key, part in self._parts(schema, value):
            yield from self.faults(part, value[key], (*path, key), depth)
        if isinstance(value, dict):
            for name in self._each(schema.get("required")):
                if isinstance(name, str) and name not in value:
                    yield _Fault(path, "lacks", name)
        if "$ref" in schema:
            yield from self.faults(self._resolve(schema["$ref"]), value, path, depth)
        for part in self._each(schema.get("allOf")):
            yield from self.faults(part, value, path, depth)
        # "Exactly one" cannot be told while some keywords are ignored, so `oneOf` is read as `anyOf`.
        for keyword in ("anyOf", "oneOf"):
            forms = schema.get(keyword)
            if isinstance(forms, list) and all(any(self.faults(form, value, path, depth)) for form in forms):
                yield _Fault(path, "must fit one of", forms)

    def _parts(self, schema: dict[str, Any], value: Any) -> Iterable[tuple[Any, Any]]:
        """Each key or index of `value`, with its schema."""
        if isinstance(value, list) and "items" in schema and "prefixItems" not in schema:
            return ((index, schema["items"]) for index in range(len(value)))
        if isinstance(value, dict) and isinstance(known := schema.get("properties", {}), dict):
            other = None if "patternProperties" in schema else schema.get("additionalProperties")
            return ((name, known.get(name, other)) for name in value)
        return ()

    def _resolve(self, reference: Any) -> Any:
        """The part of this same schema that `reference` points to, if any."""
        if not isinstance(reference, str) or len(reference) > _MAX_REFERENCE:
            return None
        origin, *names = reference.split("/")
        part: Any = self._root if origin == "#" else None
        for name in self._each(names):
            part = part.get(name.replace("~1", "/").replace("~0", "~")) if isinstance(part, dict) else None
        return part

    def _same(self, a: Any, b: Any, depth: int) -> bool:
        self._step(depth)
        if isinstance(a, list) and isinstance(b, list):
            return len(a) == len(b) and all(self._same(x, y, depth + 1) for x, y in zip(a, b, strict=True))
        if isinstance(a, dict) and isinstance(b, dict):
            return len(a) == len(b) and all(key in b and self._same(a[key], b[key], depth + 1) for key in a)
        return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)

    def _each(self, items: Any) -> Iterator[Any]:
        for item in items if isinstance(items, list) else ():
            self._step(0)
            yield item

    def _step(self, depth: int) -> None:
        self._steps += 1
        if self._steps > MAX_STEPS or depth > MAX_DEPTH:
            raise ToolError("the arguments or the tool's schema are too large or too deep to check")


def _is_a(kind: Any, value: Any) -> bool:
    if not isinstance(kind, str) or kind not in _TYPES:
        return True
    return type(value) in _TYPES[kind] or (kind == "integer" and type(value) is float and value.is_integer())
