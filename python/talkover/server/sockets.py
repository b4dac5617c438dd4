"""The listening sockets, and how their connections get to the shards."""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import Callable, Mapping
from typing import Any, cast

from websockets.http11 import Request
from websockets.server import ServerProtocol

from talkover.errors import ConfigError

logger = logging.getLogger(__name__)

BACKLOG = 4096
"""Connections that the kernel holds while Python is busy."""
WRITE_DEADLINE_S = 10
"""For a peer to take some of what we sent. The shards allow the same, but count only from when the kernel
refuses a write, and it can hold a long stretch of Opus."""
_ACCEPTS = 64
"""For each turn of the loop, so that a burst of calls does not hold up the live ones' events."""
_PAUSE_S = 1.0
"""After an accept fails, as it does when descriptors run out."""


def bind(host: str, port: int, setting: str) -> socket.socket:
    """Reserve a port. It refuses connections until `listen`."""
    listener = None
    try:
        family, kind, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if sys.platform == "linux":  # connections inherit it
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * WRITE_DEADLINE_S)
        listener.bind(address)
    except OSError as error:
        if listener is not None:
            listener.close()
        raise _unusable(host, port, setting, error) from None
    listener.setblocking(False)
    return listener


def listen(listener: socket.socket, setting: str) -> socket.socket:
    """Open a reserved port. A gateway that started meanwhile can have taken it."""
    try:
        listener.listen(BACKLOG)
    except OSError as error:
        host, port, *_ = listener.getsockname()
        raise _unusable(host, port, setting, error) from None
    return listener


def _unusable(host: str, port: int, setting: str, error: OSError) -> ConfigError:
    return ConfigError(f"cannot listen on {host}:{port} (host, {setting}): {error.strerror}")


class Acceptor:
    """Hands each connection of a listening socket to `adopt`."""

    def __init__(self, listener: socket.socket, adopt: Callable[[socket.socket], None]) -> None:
        self._listener = listener
        self._adopt = adopt
        self._loop = asyncio.get_running_loop()
        self._retry: asyncio.TimerHandle | None = None
        self._watch()

    def close(self) -> None:
        """Safe to repeat."""
        if self._retry is not None:
            self._retry.cancel()
        if self._listener.fileno() >= 0:
            self._loop.remove_reader(self._listener.fileno())
            self._listener.close()

    def _watch(self) -> None:
        self._loop.add_reader(self._listener.fileno(), self._accept)

    def _accept(self) -> None:
        for _ in range(_ACCEPTS):
            try:
                connection = self._listener.accept()[0]
            except (BlockingIOError, ConnectionAbortedError):
                return
            except OSError as error:
                logger.error("cannot accept calls for now: %s", error.strerror)
                self._loop.remove_reader(self._listener.fileno())
                self._retry = self._loop.call_later(_PAUSE_S, self._watch)
                return
            self._adopt(connection)


Adopt = Callable[[socket.socket, bytes, Request], None]
"""Takes over a socket, with the answer that completes its upgrade and the request that began it."""


class Upgrade(asyncio.Protocol):
    """uvicorn's WebSocket protocol. It checks the request, and gives the socket away by its path."""

    def __init__(self, routes: Mapping[str, Adopt], is_draining: Callable[[], bool], **_: Any) -> None:
        self._routes = routes
        self._is_draining = is_draining

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        """uvicorn gives the request's whole head at once."""
        self._transport.pause_reading()
        handshake = ServerProtocol(logger=_SILENT)
        handshake.receive_data(data)
        request = next(iter(handshake.events_received()), None)
        if not isinstance(request, Request):
            response = handshake.reject(400, "Malformed WebSocket request.\n")
        elif (adopt := self._routes.get(request.path.partition("?")[0].rstrip("/"))) is None:
            response = handshake.reject(404, f"WebSocket paths are {', '.join(self._routes)}.\n")
        elif self._is_draining():
            response = handshake.reject(503, "The server is shutting down.\n")
        elif (response := handshake.accept(request)).status_code == 101:
            connection = socket.socket(fileno=os.dup(self._transport.get_extra_info("socket").fileno()))
            self._transport.abort()
            return adopt(connection, response.serialize(), request)
        self._transport.write(response.serialize())
        return self._transport.close()


_SILENT = logging.Logger(__name__, logging.CRITICAL)
"""At debug level the library would log a request's headers, and they can hold a token."""
