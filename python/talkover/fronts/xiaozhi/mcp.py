"""The device as an MCP server: listing its tools, and calling them."""

import asyncio
import itertools
import re
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from typing import Any

from talkover.agent.toolkit import MAX_TOOLS, Tool
from talkover.engines.base import ToolSpec
from talkover.errors import ToolError

_CLIENT = {"name": "talkover", "version": version("talkover")}
_MAX_PAGES = 32
"""Of 8000 bytes each. Far more than any board has, and an end to a cursor that never runs out."""
_UNESCAPED_ERROR = re.compile(rb'"id":(\d{1,9}),"error":\{"message":"(.*)"\}\}\}$', re.DOTALL)


class DeviceMcp:
    """`send` takes a JSON-RPC request. `check` raises `ToolError` if no tool may be called now."""

    def __init__(self, send: Callable[[dict[str, Any]], None], check: Callable[[], None]) -> None:
        self._send = send
        self._check = check
        self._ids = itertools.count(1)
        self._pending: dict[int, asyncio.Future[dict[str, Any]]] = {}

    async def discover(self, vision: Mapping[str, str] | None) -> list[Tool]:
        """The tools that the device lists. The owner's, such as flashing firmware, are not asked for."""
        capabilities = {"vision": vision} if vision else {}
        hello = {"protocolVersion": "2024-11-05", "capabilities": capabilities, "clientInfo": _CLIENT}
        await self._request("initialize", hello)
        tools: list[Tool] = []
        cursor = ""
        for _ in range(_MAX_PAGES):
            page = await self._request("tools/list", {"cursor": cursor})
            if isinstance(listed := page.get("tools"), list):
                tools += filter(None, map(self._tool, listed[: MAX_TOOLS - len(tools)]))
            if not (cursor := page.get("nextCursor", "")):
                break
        return tools

    def take(self, payload: object) -> None:
        """A message from the device. One that answers nothing is ignored."""
        match payload:
            case {"id": int(number), "result": dict(result)} if answer := self._awaited(number):
                answer.set_result(result)
            case {"id": int(number), "error": {"message": str(cause)}} if answer := self._awaited(number):
                answer.set_exception(ToolError(cause))

    def take_broken(self, text: bytes) -> None:
        """The firmware escapes nothing in an error's message, so one with a quote in it is not JSON."""
        if found := _UNESCAPED_ERROR.search(text[:1024]):
            self.take({"id": int(found[1]), "error": {"message": found[2].decode(errors="replace")}})

    def abandon(self) -> None:
        """The device is gone. A task that outlives it should not wait for its answers."""
        for answer in filter(None, map(self._awaited, self._pending)):
            answer.set_exception(ToolError("the device hung up before it answered"))

    def _awaited(self, number: int) -> asyncio.Future[dict[str, Any]] | None:
        answer = self._pending.get(number)
        return None if answer is None or answer.done() else answer

    def _tool(self, listed: object) -> Tool | None:
        match listed:
            case {"name": str(name), "inputSchema": dict(schema), **rest} if name:
                schema = {"type": "object", "properties": {}} | schema
                spec = ToolSpec(name, str(rest.get("description", "")), schema)
                return Tool(spec, partial(self._call, name))
        return None

    async def _call(self, name: str, arguments: dict[str, Any]) -> str:
        self._check()
        result = await self._request("tools/call", {"name": name, "arguments": arguments})
        content = result.get("content")
        items = [item for item in content if isinstance(item, dict)] if isinstance(content, list) else []
        text = "\n".join(str(item["text"]) for item in items if "text" in item)
        if result.get("isError"):
            raise ToolError(text or "the device reported an error")
        return text

    async def _request(self, method: str, params: dict[str, Any]) -> dict[str, Any]:
        number = next(self._ids)  # The firmware ignores a request whose id is not an integer.
        self._pending[number] = asyncio.get_running_loop().create_future()
        try:
            self._send({"jsonrpc": "2.0", "id": number, "method": method, "params": params})
            return await self._pending[number]
        finally:
            del self._pending[number]
