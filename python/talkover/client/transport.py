"""A byte stream to a server, over TCP or WebSocket.

The protocol has no closing handshake that peers wait for, so a reset is an end like any other.
"""

import asyncio
from contextlib import suppress
from ssl import SSLContext
from typing import Protocol
from urllib.parse import urlsplit

from websockets.asyncio import client as websocket
from websockets.exceptions import ConcurrencyError, ConnectionClosed, WebSocketException

from talkover.errors import InputError, ProtocolError

DEFAULT_TCP_PORT = 8007
# Seconds that closing may wait for the server. The vendor's clients are gone within one.
CLOSE_TIMEOUT = 1.0
# Bytes per read: two seconds of PCM, so a backlog is cleared in few steps.
READ_SIZE = 65536


class Transport(Protocol):
    async def read(self) -> bytes:
        """Some bytes, or none at the end. Cancelling loses nothing."""

    async def write(self, data: bytes) -> None:
        """Raises `ConnectionError` after the end."""

    async def close(self) -> None: ...


class _Reader(asyncio.StreamReader):
    def set_exception(self, exc: BaseException) -> None:
        # Raising would hide what came before a reset, which is often the server's reason for it.
        self.feed_eof()


class _Tcp:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def read(self) -> bytes:
        return await self._reader.read(READ_SIZE)

    async def write(self, data: bytes) -> None:
        if self._writer.is_closing():
            raise ConnectionError
        self._writer.write(data)
        await self._writer.drain()

    async def close(self) -> None:
        self._writer.close()
        try:
            await asyncio.wait_for(asyncio.shield(self._writer.wait_closed()), CLOSE_TIMEOUT)
        except OSError:
            self._writer.transport.abort()


class _WebSocket:
    def __init__(self, socket: websocket.ClientConnection) -> None:
        self._socket = socket

    async def read(self) -> bytes:
        with suppress(ConnectionClosed):
            while True:
                if message := await self._socket.recv(decode=False):
                    return message
        return b""

    async def write(self, data: bytes) -> None:
        try:
            await self._socket.send(data)
        except ConnectionClosed as error:
            raise ConnectionError from error

    async def close(self) -> None:
        await asyncio.gather(self._socket.close(), self._discard())

    async def _discard(self) -> None:
        """The server's close frame is behind any unread audio. Another reader will do as well."""
        with suppress(ConcurrencyError):
            while await self.read():
                pass


async def _open_tcp(host: str, port: int) -> _Tcp:
    loop = asyncio.get_running_loop()
    reader = _Reader()
    transport, protocol = await loop.create_connection(
        lambda: asyncio.StreamReaderProtocol(reader), host, port
    )
    return _Tcp(reader, asyncio.StreamWriter(transport, protocol, reader, loop))


async def open_transport(url: str, ssl: SSLContext | None, timeout: float) -> Transport:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, parts.port
    except ValueError as error:
        raise InputError(f"the server's address is not a URL: {error}") from error
    if parts.scheme not in ("tcp", "ws", "wss") or not host:
        raise InputError("the server's address must look like tcp://host:8007 or ws://host:8000/duplex/ws")
    if ssl and parts.scheme != "wss":
        raise InputError(f"a TLS context needs a wss:// address; got {parts.scheme}://")
    try:
        async with asyncio.timeout(timeout):
            if parts.scheme == "tcp":
                return await _open_tcp(host, port or DEFAULT_TCP_PORT)
            return _WebSocket(
                await websocket.connect(
                    url,
                    ssl=(ssl or True) if parts.scheme == "wss" else None,
                    compression=None,
                    open_timeout=None,
                    ping_interval=None,
                    close_timeout=CLOSE_TIMEOUT,
                )
            )
    except (OSError, WebSocketException) as error:
        address = parts.netloc.rpartition("@")[2]
        raise ProtocolError(f"cannot connect to {address}: {str(error) or 'timed out'}") from error
