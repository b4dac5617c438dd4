"""The tools of one call, as a model is offered them and calls them."""

import asyncio
import logging
import re
import traceback
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any, Self

import orjson
from pydantic_core import to_json

from talkover import metrics
from talkover.agent.schema import check
from talkover.engines.base import ToolSpec
from talkover.errors import InputError, ToolError
from talkover.functions import by_name

logger = logging.getLogger(__name__)

MAX_TOOLS = 128
"""Model APIs take no more."""
MAX_RESULT = 16_000
"""Characters of a result or an error that a model is shown: about 4000 tokens of English."""
_MAX_NAME = 60
"""Characters. Model APIs allow 64, and a number may have to follow."""
_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")


@dataclass(frozen=True, slots=True)
class Tool:
    spec: ToolSpec
    run: Callable[[dict[str, Any]], Awaitable[Any]]
    """Takes the arguments, and returns anything that JSON can hold."""
    validates: bool = False
    """`run` checks its arguments. Otherwise the toolkit does, against the schema in `spec`."""


NO_TOOLS: Mapping[str, Tool] = MappingProxyType({})


class Toolkit:
    """Implements `engines.base.Tools`. `shared` comes from `catalogue`, and is never copied or changed."""

    __slots__ = ("_device", "_shared", "_timeout_s")

    def __init__(self, timeout_s: float, shared: Mapping[str, Tool] = NO_TOOLS) -> None:
        self._timeout_s = timeout_s
        self._shared = shared
        self._device = NO_TOOLS

    @classmethod
    def of(cls, *tools: Callable[..., Any] | Tool, timeout_s: float = 30) -> Self:
        """A toolkit of typed functions. Raises `InputError` if one cannot be a tool."""
        return cls(timeout_s, catalogue(tools))

    def set_device_tools(self, tools: Iterable[Tool]) -> None:
        """Replace the device's tools. Raises `InputError`, and changes nothing, if there are too many."""
        self._device = _named(tools, self._shared)

    def specs(self) -> Sequence[ToolSpec]:
        return tuple(tool.spec for tools in (self._shared, self._device) for tool in tools.values())

    async def call(self, name: str, arguments: str | Mapping[str, Any] = "") -> str:
        """The result as JSON text. Any failure is `{"success": false, "error": ...}`."""
        if (tool := self._shared.get(name) or self._device.get(name)) is None:
            return _failure(f"there is no tool named {name!r}")
        deadline = asyncio.timeout(self._timeout_s)
        try:
            values = _parse(arguments)
            if not tool.validates:
                check(tool.spec.parameters, values)
            async with deadline:
                with metrics.tool.time():
                    result = await tool.run(values)
            return _cut(to_json(result, inf_nan_mode="null").decode())
        except ToolError as error:
            return _failure(str(error))
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            # A tool may also let out the cancellation of some task of its own.
            if (
                isinstance(error, asyncio.CancelledError)
                and (me := asyncio.current_task())
                and me.cancelling()
            ):
                raise
            if deadline.expired():
                logger.warning("tool %s gave no answer within %g s", name, self._timeout_s)
                return _failure(f"the tool gave no answer within {self._timeout_s:g} s")
            # The exception's own words may quote the arguments or a secret.
            logger.error("tool %s raised %s at %s", name, type(error).__name__, _places(error))
            return _failure(f"the tool failed with {type(error).__name__}")


def catalogue(tools: Iterable[Callable[..., Any] | Tool]) -> Mapping[str, Tool]:
    """Tools for any number of toolkits to share. Raises `InputError` if one cannot be a tool."""
    tools = list(tools)
    functions = by_name(tool for tool in tools if not isinstance(tool, Tool)).values()
    typed = [Tool(ToolSpec(f.name, f.description, f.parameters), f.run, validates=True) for f in functions]
    return _named([*typed, *(tool for tool in tools if isinstance(tool, Tool))], NO_TOOLS)


def _named(tools: Iterable[Tool], taken: Mapping[str, Tool]) -> dict[str, Tool]:
    """Each tool under a name that a model's API accepts, and that no other has."""
    named: dict[str, Tool] = {}
    for tool in tools:
        if len(named) + len(taken) == MAX_TOOLS:
            raise InputError(f"there is room for at most {len(named)} tools")
        name = stem = _UNSAFE.sub("_", tool.spec.name[:_MAX_NAME])
        number = 1
        while name in named or name in taken:
            number += 1
            name = f"{stem}_{number}"
        named[name] = replace(tool, spec=replace(tool.spec, name=name))
    return named


def _parse(arguments: str | Mapping[str, Any]) -> dict[str, Any]:
    text = arguments.strip() if isinstance(arguments, str) else to_json(dict(arguments))
    try:
        values = orjson.loads(text or "{}")
    except orjson.JSONDecodeError:
        values = None
    if not isinstance(values, dict):
        raise ToolError("the arguments are not a JSON object")
    return values


def _places(error: BaseException) -> str:
    """The innermost few lines that the exception passed through."""
    frames = list(traceback.walk_tb(error.__traceback__))[:-6:-1]
    return ", from ".join(f"{frame.f_code.co_filename}:{line}" for frame, line in frames)


def _cut(text: str) -> str:
    rest = len(text) - MAX_RESULT
    return f"{text[:MAX_RESULT]} [{rest} more characters were cut]" if rest > 0 else text


def _failure(reason: str) -> str:
    return orjson.dumps({"success": False, "error": _cut(reason).encode(errors="replace").decode()}).decode()
