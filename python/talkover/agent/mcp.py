"""The tools of a Model Context Protocol server. Importing this module needs the `mcp` extra."""

import asyncio
import logging
import os
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Any, Self, cast

import anyio
import httpx2
from anyio.abc import ObjectReceiveStream
from mcp import Client, MCPError, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types import CallToolResult

from talkover.agent.tables import McpConfig
from talkover.agent.toolkit import Tool
from talkover.engines.base import ToolSpec
from talkover.errors import ConfigError, ToolError

logger = logging.getLogger(__name__)

_HTTP_TIMEOUT = httpx2.Timeout(None, connect=10)
"""Seconds. The toolkit and `start_timeout_s` bound all that follows connecting."""
_HTTP_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=60)
"""No call queues behind slow ones, and a connection outlasts a usual turn, which saves a TLS handshake."""
_DRAIN_S = 0.2
"""For the end of an event stream to follow its result. No call waits for this."""


class McpServer:
    """`async with McpServer(name, config) as server:` gives `server.tools`, for any number of calls.

    Entering raises `ConfigError` if the server cannot be used. One that is lost later is started or
    dialled again when a tool is next called. A call that may have reached it is never repeated.
    """

    tools: list[Tool]

    def __init__(self, name: str, config: McpConfig) -> None:
        self._name = name
        self._config = config
        self._connection: _Connection | None = None
        self._holders: set[asyncio.Task[None]] = set()
        self._closed = False

    async def __aenter__(self) -> Self:
        try:
            offered = await self._connect().opened()
            wanted = offered if self._config.tools is None else self._config.tools
            if missing := [name for name in wanted if name not in offered]:
                raise ConfigError(
                    f"MCP server {self._name} has no tool named {missing[0]}; it has {', '.join(offered)}"
                )
        except BaseException:
            await self.__aexit__()
            raise
        self.tools = [Tool(offered[name], partial(self._call, name)) for name in dict.fromkeys(wanted)]
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closed = True
        if self._connection:
            self._connection.end()
        if self._holders:
            await asyncio.wait(self._holders)

    def _connect(self) -> "_Connection":
        if self._closed:
            raise ToolError("the tool's server has been shut down")
        if self._connection is None or self._connection.ended.is_set():
            if self._connection:
                logger.warning("MCP server %s was lost; connecting again", self._name)
            self._connection = _Connection(self._name, self._config)
            holder = asyncio.create_task(self._connection.hold())
            self._holders.add(holder)
            holder.add_done_callback(self._holders.discard)
        return self._connection

    async def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        for _ in range(2):
            connection = self._connect()
            try:
                await connection.opened()
                return _value(await connection.client.call_tool(name, arguments))
            except SessionNotFoundError:  # it has restarted, and ran nothing
                connection.end()
            except ConfigError as error:
                logger.warning("%s", error)
                break
            except ConnectionClosedError:
                logger.warning("MCP server %s did not answer a call of %s", self._name, name)
                raise ToolError("the tool's server was lost; the tool may or may not have run") from None
            except MCPError as error:
                raise ToolError(error.message) from None
        raise ToolError("the tool's server is unavailable")


class _Connection:
    """One process or HTTP session. The SDK must be entered and left by the same task, which runs `hold`."""

    client: Client

    def __init__(self, name: str, config: McpConfig) -> None:
        self.ended = asyncio.Event()
        self._name = name
        self._config = config
        self._settled = asyncio.Event()
        self._specs: dict[str, ToolSpec] | None = None
        self._failure = "it closed the connection"
        self._status: int | None = None
        self._opening: asyncio.Timeout | None = None

    async def opened(self) -> dict[str, ToolSpec]:
        """The tools, by the server's own names for them. Raises `ConfigError`."""
        await self._settled.wait()
        if self._specs is None:
            raise ConfigError(f"cannot use MCP server {self._name}: {self._failure}")
        return self._specs

    def end(self) -> None:
        self.ended.set()
        if self._opening and not self._opening.expired():
            self._opening.reschedule(0)

    async def hold(self) -> None:
        try:
            async with asyncio.timeout(0 if self.ended.is_set() else self._config.start_timeout_s) as opening:
                self._opening = opening
                # Results go to a model as text, so their schemas, and the patterns in them, do not matter.
                async with Client(self._transport(), validate_tool_results=False) as self.client:
                    self._specs = await self._list()
                    opening.reschedule(None)
                    self._opening = None
                    self._settled.set()
                    await self.ended.wait()
        except Exception as error:
            self._failure = self._explain(error)
        finally:
            self._opening = None
            self.ended.set()
            self._settled.set()

    async def _list(self) -> dict[str, ToolSpec]:
        specs, cursor = {}, None
        while True:
            page = await self.client.list_tools(cursor=cursor)
            for tool in page.tools:
                schema: dict[str, Any] = {"properties": {}} | tool.input_schema
                specs[tool.name] = ToolSpec(f"{self._name}_{tool.name}", tool.description or "", schema)
            if not (cursor := page.next_cursor):
                return specs

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        config = self._config
        async with AsyncExitStack() as stack:
            if config.url:
                http = await stack.enter_async_context(self._http())
                transport = streamable_http_client(
                    str(config.url), http_client=http, keep_open_on_network_error=True
                )
            else:
                program, *words = config.command
                variables = {name: _secret(name) for name in config.pass_env}
                process = StdioServerParameters(command=program, args=words, env=variables, cwd=config.cwd)
                transport = stdio_client(process)
            reader, writer = await stack.enter_async_context(transport)
            yield _Watched(reader, self.ended.set), writer

    def _http(self) -> httpx2.AsyncClient:
        config = self._config
        headers = {header: _header(name) for header, name in config.headers_env.items()}
        if config.api_key_env:
            headers["Authorization"] = f"Bearer {_header(config.api_key_env)}"

        async def on_response(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._status = None if response.is_success else response.status_code
                response.stream = _Drained(cast(httpx2.AsyncByteStream, response.stream))

        is_local = config.url is not None and config.url.host in ("127.0.0.1", "[::1]", "localhost")
        return httpx2.AsyncClient(
            headers=headers,
            timeout=_HTTP_TIMEOUT,
            limits=_HTTP_LIMITS,
            event_hooks={"response": [on_response]},
            trust_env=not is_local,  # no proxy for this machine
        )

    def _explain(self, error: BaseException) -> str:
        """The SDK's own words are left out: they may quote a URL or a header, and so a key."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        match error:
            case ConfigError():
                return str(error)
            case TimeoutError():
                return f"it was not ready within {self._config.start_timeout_s:g} s"
            case OSError(strerror=reason) if self._config.command:
                folder = f" in {self._config.cwd}" if self._config.cwd else ""
                return f"cannot run {self._config.command[0]}{folder}: {reason}"
            case ConnectionClosedError() if self._config.command:
                return "its process ended; what it wrote to stderr is above"
            case _ if self._status:
                return f"it answered HTTP {self._status}"
            case ConnectionClosedError(__cause__=cause):
                return f"it did not answer ({type(cause or error).__name__})"
        return f"it does not speak the protocol ({type(error).__name__})"


class _Watched(ObjectReceiveStream[Any]):
    """A transport's messages. The SDK closes it at their end, the only sign that an idle process died."""

    def __init__(self, reader: Any, on_close: Callable[[], None]) -> None:
        self._reader = reader
        self._on_close = on_close

    async def receive(self) -> Any:
        return await self._reader.receive()

    async def aclose(self) -> None:
        self._on_close()
        await self._reader.aclose()


class _Drained(httpx2.AsyncByteStream):
    """A response's body. The SDK closes it at the result, just short of the end that allows a reuse."""

    def __init__(self, body: httpx2.AsyncByteStream) -> None:
        self._body = body
        self._chunks = aiter(body)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for chunk in self._chunks:
            yield chunk

    async def aclose(self) -> None:
        try:
            with anyio.move_on_after(_DRAIN_S), suppress(httpx2.TransportError):
                async for _ in self._chunks:
                    pass
        finally:
            await self._body.aclose()


def _secret(variable: str) -> str:
    if not (value := os.environ.get(variable, "")).strip():
        raise ConfigError(f"the variable {variable} is not set")
    return value


def _header(variable: str) -> str:
    value = _secret(variable).strip()
    if not (value.isascii() and value.isprintable()):
        raise ConfigError(f"the variable {variable} must hold one line of ASCII text")
    return value


def _value(result: CallToolResult) -> Any:
    if result.structured_content is not None and not result.is_error:
        return result.structured_content
    parts = []
    for part in result.content:
        text = getattr(getattr(part, "resource", part), "text", None)
        parts.append(str(getattr(part, "uri", f"[{part.type} left out]")) if text is None else text)
    if result.is_error:
        raise ToolError("\n".join(parts) or "the tool failed")
    return "\n".join(parts)
