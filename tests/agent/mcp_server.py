"""A real MCP server. Run as a program it speaks stdio; `over_http` serves it in the test's own loop."""

import asyncio
import os
import socket
from contextlib import asynccontextmanager

import uvicorn
from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from mcp.server.mcpserver.exceptions import ToolError


def build():
    server, barrier = MCPServer("test", log_level="CRITICAL"), asyncio.Barrier(3)

    @server.tool()
    async def add(a: int, b: int) -> int:
        """Add two numbers."""
        return a + b

    @server.tool()
    async def meet() -> int:
        return await barrier.wait()

    @server.tool()
    async def refuse():
        raise ToolError("the shop is shut")

    @server.tool()
    async def picture():
        return ["A cat.", Image(data=b"cat", format="jpeg")]

    @server.tool()
    async def process() -> dict[str, object]:
        return {"pid": os.getpid(), "variables": dict(os.environ)}

    @server.tool()
    async def die():
        os._exit(1)

    return server


@asynccontextmanager
async def over_http(port=0, key=None, sessions=False, peers=None):
    """Yields its port. With `sessions` it acts as servers did before the protocol became stateless.

    `peers` is a set that gets the address of each connection that posts.
    """
    app = build().streamable_http_app()

    async def guarded(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if peers is not None and scope.get("method") == "POST":
            peers.add(scope["client"])
        if scope["type"] == "http" and key and headers.get(key[0]) != key[1]:
            status = 401
        elif sessions and headers.get(b"mcp-method") == b"server/discover":
            status = 400
        elif scope.get("method") == "GET":
            status = 405
        else:
            return await app(scope, receive, send)
        await send({"type": "http.response.start", "status": status})
        return await send({"type": "http.response.body"})

    config = uvicorn.Config(guarded, log_config=None, ws="none", timeout_graceful_shutdown=1)
    config.load()
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    with socket.create_server(("127.0.0.1", port)) as listener:
        await server.startup([listener])
        try:
            yield listener.getsockname()[1]
        finally:
            await server.shutdown()


if __name__ == "__main__":
    build().run()
