"""Device tools: typed functions with docstrings, offered to the server's model."""

from collections.abc import Callable, Iterable
from typing import Any

from pydantic_core import to_json

from talkover.client.events import ToolCall
from talkover.functions import by_name


class Tools:
    def __init__(self, functions: Iterable[Callable[..., Any]]) -> None:
        self._functions = by_name(functions)
        services = {
            name: {"description": function.description, "parameters": function.parameters}
            for name, function in self._functions.items()
        }
        self.registration = to_json({"type": "register", "data": {"services": services}})

    async def answer(self, call: ToolCall) -> bytes:
        """Run a tool and return the result message. Whatever it raises is reported to the model."""
        if call.name not in self._functions:
            return _result(call, success=False, error=f"no tool is named {call.name}")
        try:
            return _result(call, success=True, data=await self._functions[call.name].run(call.arguments))
        except Exception as error:
            return _result(call, success=False, error=str(error) or type(error).__name__)


def _result(call: ToolCall, **result: Any) -> bytes:
    return to_json({"type": "result", "data": {"call_id": call.id, "result": result}})
