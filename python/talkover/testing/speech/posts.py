"""HTTP POST on a WebSocket server's port, since the TTS service has both at one origin."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any

import httptools
from websockets.asyncio.server import ServerConnection
from websockets.datastructures import Headers


@dataclass
class Post:
    """A request, and the way to answer it in chunks."""

    connection: "PostConnection"
    path: str = ""
    headers: Headers = field(default_factory=Headers)
    body: bytes = b""

    def start(self, status: HTTPStatus, headers: dict[str, str]) -> None:
        fields = Headers({"Content-Type": "application/json", "Transfer-Encoding": "chunked", **headers})
        self.connection.transport.write(f"HTTP/1.1 {status.value} {status.phrase}\r\n{fields}".encode())

    async def write(self, chunk: bytes) -> None:
        """An empty chunk ends the response."""
        if not self.connection.transport.is_closing():
            self.connection.transport.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            await self.connection.drain()


class PostConnection(ServerConnection):
    """An ordinary WebSocket connection, unless its first request is a POST."""

    def __init__(
        self,
        answer: Callable[[Post], Awaitable[None]],
        posting: "set[PostConnection]",
        crash: Callable[[BaseException], None],
        *args: Any,
        **options: Any,
    ) -> None:
        super().__init__(*args, **options)
        self._answer, self._posting, self._crash = answer, posting, crash
        self._is_new = True
        self._parser: httptools.HttpRequestParser | None = None
        self._post = Post(self)
        self._answering: asyncio.Task[None] | None = None

    def data_received(self, data: bytes) -> None:
        if self._is_new and data.startswith(b"P"):
            self._parser = httptools.HttpRequestParser(self)
            self._posting.add(self)
        self._is_new = False
        if self._parser is None:
            super().data_received(data)
        else:
            self._parser.feed_data(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self._posting.discard(self)
        if self._answering:
            self._answering.cancel()
        super().connection_lost(exc)

    def on_url(self, url: bytes) -> None:
        self._post.path += url.decode("latin-1")

    def on_header(self, name: bytes, value: bytes) -> None:
        self._post.headers[name.decode("latin-1")] = value.decode("latin-1")

    def on_body(self, body: bytes) -> None:
        self._post.body += body

    def on_message_complete(self) -> None:
        post, self._post = self._post, Post(self)
        self._answering = asyncio.create_task(self._respond(post))

    async def _respond(self, post: Post) -> None:
        try:
            await self._answer(post)
            await post.write(b"")
        except Exception as error:
            self._crash(error)
            self.transport.abort()
