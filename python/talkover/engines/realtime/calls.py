"""A model's tool calls, by their ids: none runs twice, however often the provider sends it."""

import asyncio
from dataclasses import dataclass

from talkover.engines.base import Tools, rejection
from talkover.errors import ProviderError
from talkover.stream.line import Line

ABORTED = rejection("invalid_command", "the user interrupted this turn, so the tool was not run")


@dataclass(frozen=True, slots=True)
class FunctionCall:
    id: str
    name: str
    arguments: str


class FunctionCalls:
    """Those of one provider session. Past `capacity` the oldest that has its result is forgotten."""

    __slots__ = ("_capacity", "_known", "_line", "_tools")

    def __init__(self, line: Line, tools: Tools, capacity: int) -> None:
        self._line = line
        self._tools = tools
        self._capacity = capacity
        self._known: dict[str, tuple[FunctionCall, asyncio.Future[str]]] = {}

    def begin(self, call: FunctionCall, aborted: bool) -> asyncio.Future[str]:
        """Its result. A call of an `aborted` turn is refused. Raises `ProviderError` for a reused id."""
        if known := self._known.get(call.id):
            if known[0] != call:
                raise ProviderError("the provider used a call_id again for another call")
            return known[1]
        if len(self._known) >= self._capacity:
            oldest = next((id for id, (_, result) in self._known.items() if result.done()), None)
            if oldest is None:
                return _given(rejection("capacity_exceeded", f"{self._capacity} calls are still running"))
            del self._known[oldest]
        result = _given(ABORTED) if aborted else self._line.spawn(self._tools.call(call.name, call.arguments))
        self._known[call.id] = (call, result)
        return result


def _given(result: str) -> asyncio.Future[str]:
    future: asyncio.Future[str] = asyncio.get_running_loop().create_future()
    future.set_result(result)
    return future
