"""MCP frames: the tools that a device offers, and the calls of them that await its answer."""

import asyncio
import secrets
from collections.abc import Callable
from functools import partial
from typing import Any

import orjson

from talkover.agent.toolkit import MAX_TOOLS, Tool
from talkover.engines.base import ToolSpec
from talkover.errors import InputError, ToolError
from talkover.fronts.json import read_json


class DeviceTools:
    __slots__ = ("_pending", "_send")

    def __init__(self, send: Callable[[bytes], None]) -> None:
        self._send = send
        self._pending: dict[str, asyncio.Future[Any]] = {}

    def take(self, payload: bytes) -> list[Tool] | None:
        """The new set of tools, if the frame registers one. Raises `InputError` if it is malformed."""
        match read_json(payload):
            case {"type": "register", "data": {"services": dict(services)}}:
                if len(services) > MAX_TOOLS:
                    raise InputError(f"at most {MAX_TOOLS} tools can be registered")
                return [self._tool(name, service) for name, service in services.items()]
            case {"type": "result", "data": {"call_id": str(call_id), "result": result}}:
                if (answer := self._pending.get(call_id)) and not answer.done():
                    answer.set_result(result)
                return None
        raise InputError(
            "MCP needs a register with data.services, or a result with data.call_id and data.result"
        )

    def abandon(self) -> None:
        """The device is gone. A task that outlives it should not wait for its answers."""
        for answer in self._pending.values():
            if not answer.done():
                answer.set_exception(ToolError("the device hung up before it answered"))

    def _tool(self, name: str, service: Any) -> Tool:
        if isinstance(service, dict) and name:
            description = service.get("description") or ""
            parameters = service.get("parameters") or {}
            if isinstance(description, str) and isinstance(parameters, dict):
                schema = {"type": "object", "properties": {}} | parameters
                return Tool(ToolSpec(name, description, schema), partial(self._call, name))
        raise InputError("each tool needs a name, a text description and an object of parameters")

    async def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        call_id = secrets.token_hex(8)
        answer = self._pending[call_id] = asyncio.get_running_loop().create_future()
        try:
            self._send(
                orjson.dumps(
                    {"type": "call", "data": {"call_id": call_id, "method": name, "params": arguments}}
                )
            )
            return await answer
        finally:
            del self._pending[call_id]
