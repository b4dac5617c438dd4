"""Running an agent, in whichever form it was written."""

import inspect
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator
from typing import Any

from talkover.agent.task import Agent, Task
from talkover.errors import ConfigError, InputError
from talkover.threads import Threads


def check_agent(agent: Agent) -> None:
    """Raises `ConfigError` unless it can be called with a task."""
    try:
        inspect.signature(agent).bind(None)
    except (TypeError, ValueError):
        name = getattr(agent, "__name__", type(agent).__name__)
        raise ConfigError(f"the agent {name} must be a function that takes one argument, the task") from None


async def run_agent(agent: Agent, task: Task, write: Callable[[str], None]) -> None:
    """Give `write` the agent's text as it comes, on the event loop. Raises what the agent raises."""
    output: Any = agent(task) if _is_async(agent) else await _in_thread(agent, task, write)
    if inspect.isawaitable(output):
        output = await output
    if not isinstance(output, AsyncIterable):
        return write(_text(output))
    try:
        async for piece in output:
            write(_text(piece))
    finally:
        if isinstance(output, AsyncGenerator):
            await output.aclose()
    return None


def _is_async(agent: Agent) -> bool:
    forms = (inspect.iscoroutinefunction, inspect.isasyncgenfunction)
    return any(is_form(function) for is_form in forms for function in (agent, type(agent).__call__))


async def _in_thread(agent: Agent, task: Task, write: Callable[[str], None]) -> object:
    """Each task has a thread of its own, so that one that hangs holds up no other."""

    async def hand_over(piece: object) -> None:
        write(_text(piece))

    def work() -> object:
        if not isinstance(output := agent(task), Iterator):
            return output
        for piece in output:
            if task.cancelled:
                break
            task.wait(hand_over(piece))
        return None

    return await Threads(f"talkover-task-{task.id}", 1).run(work)


def _text(output: object) -> str:
    if output is not None and not isinstance(output, str):
        raise InputError(f"an agent must give text, and this one gave {type(output).__name__}")
    return (output or "").encode(errors="replace").decode()
