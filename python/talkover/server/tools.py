"""The tools that all calls of a gateway share: the operator's functions, and those of MCP servers."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from typing import Any

from talkover.agent.loading import load
from talkover.agent.toolkit import Tool, catalogue
from talkover.errors import ConfigError, InputError
from talkover.server.config import Settings


async def open_tools(
    settings: Settings, given: Iterable[Callable[..., Any] | Tool], stack: AsyncExitStack
) -> Mapping[str, Tool]:
    """Raises `ConfigError`. The servers run until `stack` closes."""
    tools = list(given)
    for reference in settings.tools:
        found = load(reference, settings.folder)
        tools += found if isinstance(found, list | tuple) else [found]
    if settings.mcp:
        tools += await _served(settings, stack)
    try:
        return catalogue(tools)
    except InputError as error:
        raise ConfigError(f"cannot offer the tools: {error}") from error


async def _served(settings: Settings, stack: AsyncExitStack) -> list[Tool]:
    try:
        from talkover.agent.mcp import McpServer
    except ImportError as error:
        raise ConfigError("MCP servers need an extra: pip install 'talkover[mcp]'") from error
    servers = [
        McpServer(name, config.model_copy(update={"cwd": settings.folder / (config.cwd or "")}))
        for name, config in settings.mcp.items()
    ]
    try:
        async with asyncio.TaskGroup() as group:
            for server in servers:
                group.create_task(stack.enter_async_context(server))
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
    return [tool for server in servers for tool in server.tools]
