"""The tools of one call, as a model is offered them and calls them."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson

from talkover.engines.base import ToolSpec

_UNSAFE = re.compile(r"[^A-Za-z0-9_-]")
_MAX_NAME = 60
"""Characters. Model APIs allow 64, and a number may have to follow."""


@dataclass(frozen=True, slots=True)
class Tool:
    spec: ToolSpec
    run: Callable[[dict[str, Any]], Awaitable[Any]]
    """Takes the arguments, and returns anything that JSON can hold."""


class Toolkit:
    """Implements `engines.base.Tools`."""

    __slots__ = ("_timeout_s", "_tools")

    def __init__(self, timeout_s: float) -> None:
        self._timeout_s = timeout_s
        self._tools: dict[str, Tool] = {}

    def set_device_tools(self, tools: Iterable[Tool]) -> None:
        """Replace the device's tools. The model sees each under a name that its API accepts."""
        self._tools = {}
        for tool in tools:
            name = stem = _UNSAFE.sub("_", tool.spec.name)[:_MAX_NAME]
            number = 1
            while name in self._tools:
                number += 1
                name = f"{stem}_{number}"
            self._tools[name] = Tool(replace(tool.spec, name=name), tool.run)

    def specs(self) -> Sequence[ToolSpec]:
        return tuple(tool.spec for tool in self._tools.values())

    async def call(self, name: str, arguments: str) -> str:
        if (tool := self._tools.get(name)) is None:
            return _failure(f"there is no tool named {name!r}")
        try:
            values = orjson.loads(arguments.strip() or "{}")
        except orjson.JSONDecodeError:
            values = None
        if not isinstance(values, dict):
            return _failure("the arguments are not a JSON object")
        try:
            async with asyncio.timeout(self._timeout_s):
                return orjson.dumps(await tool.run(values)).decode()
        except TimeoutError:
            return _failure(f"the tool gave no answer within {self._timeout_s:g} s")
        except Exception as error:
            return _failure(str(error) or type(error).__name__)


def _failure(reason: str) -> str:
    return orjson.dumps({"success": False, "error": reason}).decode()
