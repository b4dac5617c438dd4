"""A typed function with a docstring, as a tool. The gateway and the device client both use it."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial, wraps
from typing import Any, cast

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from talkover.errors import InputError, ToolError
from talkover.threads import Threads

MAX_THREADS = 64
"""Calls of one plain function that run at once. Each has its own pool, so one that hangs starves no other."""


class Function:
    """Raises `InputError` if a model could not call `function` with a JSON object."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not (inspect.isfunction(function) or inspect.ismethod(function)):
            raise InputError(f"a tool must be a function or a method, not a {type(function).__name__}")
        self.name = name = function.__name__
        self.description = inspect.getdoc(function) or ""
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise InputError(f"tool {name} must return its result, not yield it")

        # Validating a function's arguments calls it. This one has the same signature, and hands them back.
        @wraps(function)
        def bind(*arguments: Any, **named: Any) -> Callable[[], Any]:
            return partial(function, *arguments, **named)

        try:
            self._binder: TypeAdapter[Callable[[], Any]] = TypeAdapter(cast(Any, bind))
            self.parameters = self._binder.json_schema()
        except (PydanticUserError, NameError) as error:
            raise InputError(f"the parameters of tool {name} have no JSON schema: {error}") from error
        if self.parameters.get("type") != "object":
            raise InputError(f"the parameters of tool {name} must be passed by name")
        is_plain = not inspect.iscoroutinefunction(function)
        self._threads = Threads(f"tool-{name}", MAX_THREADS) if is_plain else None

    async def run(self, arguments: dict[str, Any]) -> Any:
        """Raises `ToolError` if the arguments do not fit. Cancelling cannot stop a thread that has begun."""
        try:
            call = self._binder.validate_python(arguments)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors())
            raise ToolError(f"bad arguments: {'; '.join(faults)}") from None
        if self._threads is None:
            return await call()
        value = await self._threads.run(call)
        return await value if inspect.isawaitable(value) else value


def by_name(functions: Iterable[Callable[..., Any]]) -> dict[str, Function]:
    found: dict[str, Function] = {}
    for function in map(Function, functions):
        if found.setdefault(function.name, function) is not function:
            raise InputError(f"two tools are named {function.name}")
    return found
