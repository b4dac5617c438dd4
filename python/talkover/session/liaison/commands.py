"""The three tools by which a voice model hands work to the agent, and their typed receipts."""

import asyncio
from collections.abc import Sequence
from typing import Any, Literal, Protocol

import orjson

from talkover.engines.base import ToolSpec, rejection

ANSWER_S = 5.0
"""For the backend to take a command. The model is silent until it has its receipt."""

Code = Literal["invalid_command", "task_active", "task_not_found", "task_not_active", "backend_unavailable"]


class Rejected(Exception):
    """The command changed nothing. The model is told why."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


class Backend(Protocol):
    """Each command gives the id of its task, or raises `Rejected`."""

    async def realtime_delegation(self, input: str, transcript_delta: str = "") -> str: ...
    async def send_task_message(self, delegation_id: str, message: str) -> str: ...
    async def cancel_task(self, delegation_id: str) -> str: ...


def _spec(name: str, purpose: str, optional: str = "", **arguments: str) -> ToolSpec:
    properties = {key: {"type": "string", "minLength": 1, "description": it} for key, it in arguments.items()}
    schema = {"type": "object", "properties": properties, "additionalProperties": False}
    return ToolSpec(name, purpose, schema | {"required": [key for key in arguments if key != optional]})


_ID = "The id from the task's receipt, copied exactly."
SPECS = (
    _spec(
        "realtime_delegation",
        "Start a background task for a request that needs work. Its result comes later.",
        optional="transcript_delta",
        input="The whole request, clear to someone who has not heard this conversation.",
        transcript_delta="Recent words of the conversation that help to understand the request.",
    ),
    _spec(
        "send_task_message",
        "Pass the user's addition or correction to the running task.",
        delegation_id=_ID,
        message="What to add or change.",
    ),
    _spec("cancel_task", "Stop the running task, when the user clearly asks for that.", delegation_id=_ID),
)
_SCHEMAS = {spec.name: spec.parameters for spec in SPECS}


class Commands:
    """Implements `engines.base.Tools`."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def specs(self) -> Sequence[ToolSpec]:
        return SPECS

    async def call(self, name: str, arguments: str) -> str:
        try:
            values = _parse(name, arguments)
            async with asyncio.timeout(ANSWER_S):
                task_id = await getattr(self._backend, name)(**values)
        except Rejected as rejected:
            return rejection(rejected.code, str(rejected))
        except TimeoutError:
            return rejection("backend_unavailable", f"the backend gave no answer within {ANSWER_S:g} s")
        return orjson.dumps({"kind": "accepted", "delegation_id": task_id}).decode()


def _parse(name: str, arguments: str) -> dict[str, str]:
    if (schema := _SCHEMAS.get(name)) is None:
        raise Rejected("invalid_command", f"the only tools are {', '.join(_SCHEMAS)}")
    try:
        values: Any = orjson.loads(arguments.strip() or "{}")
    except orjson.JSONDecodeError:
        values = None
    if not isinstance(values, dict):
        raise Rejected("invalid_command", "the arguments are not a JSON object")
    if values.keys() - schema["properties"]:
        raise Rejected("invalid_command", f"{name} takes only {', '.join(schema['properties'])}")
    for key in (*schema["required"], *values):
        if not isinstance(values.get(key), str) or not values[key].strip():
            raise Rejected("invalid_command", f"{key} must be a string that is not blank")
    return {key: value.strip() for key, value in values.items()}
