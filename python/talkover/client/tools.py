"""Device tools: typed functions with docstrings, offered to the server's model."""

import asyncio
import inspect
from collections.abc import Iterable
from typing import Any

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_json

from talkover.client.events import ToolCall
from talkover.errors import InputError


class Tools:
    def __init__(self, functions: Iterable[Any]) -> None:
        self._adapters: dict[str, TypeAdapter[Any]] = {}
        services = {}
        for function in functions:
            name = function.__name__
            if name in services:
                raise InputError(f"two tools are named {name}")
            try:
                self._adapters[name] = TypeAdapter(function)
                parameters = self._adapters[name].json_schema()
            except PydanticUserError as error:
                raise InputError(f"the parameters of tool {name} have no JSON schema: {error}") from error
            services[name] = {"description": inspect.getdoc(function) or "", "parameters": parameters}
        self.registration = to_json({"type": "register", "data": {"services": services}})

    async def answer(self, call: ToolCall) -> bytes:
        """Run a tool and return the result message. Whatever it raises is reported to the model."""
        try:
            return _result(call, success=True, data=await self._run(call))
        except Exception as error:
            return _result(call, success=False, error=str(error) or type(error).__name__)

    async def _run(self, call: ToolCall) -> Any:
        if call.name not in self._adapters:
            raise LookupError(f"no tool is named {call.name}")
        # Validating a function's arguments calls it, and a plain function may block.
        value = await asyncio.to_thread(self._adapters[call.name].validate_python, call.arguments)
        return await value if inspect.isawaitable(value) else value


def _result(call: ToolCall, **result: Any) -> bytes:
    return to_json({"type": "result", "data": {"call_id": call.id, "result": result}})
