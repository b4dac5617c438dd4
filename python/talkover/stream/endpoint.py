"""A provider's WebSocket address, and how to get a TCP connection to it."""

import asyncio
import socket
from base64 import b64encode
from functools import cached_property
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from talkover._core import Tls
from talkover.errors import ConfigError, ProviderError
from talkover.stream.quota import Quota

_ADDRESS_TIMEOUT_S = 3.0
"""For one of a host's addresses, when others are left to try."""
_MAX_PROXY_ANSWER = 16384
"""Bytes."""


class Endpoint:
    """A `ws://` or `wss://` URL. `wss://` goes through `HTTPS_PROXY`, unless `NO_PROXY` names the host.

    Past `dials_per_minute` it refuses at once, since refused dials count against a quota too.
    """

    def __init__(self, url: str, dials_per_minute: int | None = None) -> None:
        parts = urlsplit(url)
        self.secure = parts.scheme == "wss"
        self.host = parts.hostname or ""
        self.port = parts.port or (443 if self.secure else 80)
        self.authority = parts.netloc.rpartition("@")[2]
        self.target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._proxy = _proxy_for(self.host) if self.secure else None
        self._dials = Quota(dials_per_minute) if dials_per_minute else None

    def __str__(self) -> str:
        """Without the query, which may hold a credential."""
        return f"{'wss' if self.secure else 'ws'}://{self.authority}{self.target.partition('?')[0]}"

    @cached_property
    def tls(self) -> tuple[Tls, str] | None:
        try:
            return (Tls(), self.host) if self.secure else None
        except OSError as error:
            raise ConfigError(f"cannot use {self}: {error}") from None

    async def connect(self) -> socket.socket:
        """A socket on which the TLS or WebSocket handshake can begin. Raises `OSError`."""
        if self._dials and self._dials.take():
            message = f"the limit of {self._dials.per_minute} dials a minute is reached (dials_per_minute)"
            raise ProviderError(message, code="dial-limit")
        if self._proxy is None:
            return await _connect(self.host, self.port)
        connection = await _connect(self._proxy.hostname or "", self._proxy.port or 80)
        try:
            await self._tunnel(connection, self._proxy)
        except BaseException:
            connection.close()
            raise
        return connection

    async def _tunnel(self, connection: socket.socket, proxy: SplitResult) -> None:
        loop = asyncio.get_running_loop()
        place = f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
        request = f"CONNECT {place} HTTP/1.1\r\nHost: {place}\r\n"
        if proxy.username:
            login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
            request += f"Proxy-Authorization: Basic {b64encode(login.encode()).decode()}\r\n"
        await loop.sock_sendall(connection, f"{request}\r\n".encode())
        answer = b""
        while b"\r\n\r\n" not in answer and len(answer) < _MAX_PROXY_ANSWER:
            if not (more := await loop.sock_recv(connection, 4096)):
                break
            answer += more
        if answer.split(maxsplit=2)[1:2] != [b"200"]:
            status = answer.partition(b"\r\n")[0][:80].decode("latin-1")
            raise ConnectionError(f"the proxy {proxy.hostname} answered {status!r}")


def _proxy_for(host: str) -> SplitResult | None:
    url = getproxies().get("https")
    if not url or proxy_bypass(host):
        return None
    proxy = urlsplit(url if "://" in url else f"http://{url}")
    if proxy.scheme != "http":
        raise ConfigError(f"HTTPS_PROXY must be an http:// proxy, not {proxy.scheme}://")
    return proxy


async def _connect(host: str, port: int) -> socket.socket:
    loop = asyncio.get_running_loop()
    try:  # an address needs no look-up, and so no thread
        addresses = list(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST))
    except socket.gaierror:
        addresses = list(await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM))
    while True:
        family, kind, protocol, _, address = addresses.pop(0)
        connection = socket.socket(family, kind, protocol)
        try:
            connection.setblocking(False)
            async with asyncio.timeout(_ADDRESS_TIMEOUT_S if addresses else None):
                await loop.sock_connect(connection, address)
        except BaseException as error:
            connection.close()
            if not addresses or not isinstance(error, OSError):
                raise
        else:
            return connection
