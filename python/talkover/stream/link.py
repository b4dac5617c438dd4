"""A line's connection to a provider. Python dials and checks the upgrade; the shard does the rest."""

import asyncio
import os
from base64 import b64encode
from collections.abc import Callable, Mapping
from hashlib import sha1

from talkover._core import Dialect
from talkover.errors import ConfigError, ProviderError
from talkover.stream.endpoint import Endpoint
from talkover.stream.line import Line

_WEBSOCKET_GUID = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class Link:
    """One connection at a time, each under a new epoch. Nothing of an earlier one gets through."""

    __slots__ = ("_answer", "_line", "_on_lost", "_on_message", "epoch", "log_id", "lost")

    def __init__(
        self, line: Line, on_message: Callable[[int, bytes], None], on_lost: Callable[[ProviderError], None]
    ) -> None:
        self.epoch = 0
        self.log_id: str | None = None
        self.lost: ProviderError | None = None
        """Why the latest connection ended, if the provider ended it."""
        self._line = line
        self._on_message = on_message
        self._on_lost = on_lost
        self._answer: asyncio.Future[bytes | str] | None = None
        line.on_answer = self._answered
        line.on_message = self._received
        line.on_link_closed = self._closed

    async def open(
        self, endpoint: Endpoint, dialect: Dialect, headers: Mapping[str, str], log_id_header: str
    ) -> None:
        """Connect and upgrade. A refusal raises `ProviderError` with the HTTP status as its code."""
        key = b64encode(os.urandom(16))
        request = _request(endpoint, key, headers)
        tls = endpoint.tls
        try:
            connection = await endpoint.connect()
        except OSError as error:
            raise ProviderError(f"cannot reach {endpoint}: {error}", retryable=True) from error
        self.epoch += 1
        with connection:
            self._line.connect(self.epoch, connection, tls, dialect, request)
        answer = await self._await_answer()
        if isinstance(answer, str):
            raise ProviderError(
                f"cannot connect to {endpoint}: {answer}", retryable=not answer.startswith("TLS")
            )

        status_line, *lines = answer.partition(b"\r\n\r\n")[0].decode("latin-1").split("\r\n")
        fields = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
        self.log_id = fields.get(log_id_header)
        self._line.context["log_id"] = self.log_id or ""
        status = status_line[9:12]
        if status != "101":
            self.close()
            retryable = status == "429" or status.startswith("5")
            message = f"{endpoint} answered {status_line[:60]!r}"
            raise ProviderError(message, code=status, log_id=self.log_id, retryable=retryable)
        if fields.get("sec-websocket-accept") != b64encode(sha1(key + _WEBSOCKET_GUID).digest()).decode():
            self.close()
            raise ProviderError(f"{endpoint} is not a WebSocket server", log_id=self.log_id)

    async def take(self, other: "Link") -> bool:
        """Move another line's connection to this one, and say whether it is still open."""
        self.epoch += 1
        self._line.take_link(self.epoch, other._line)
        await self._await_answer()
        if self.lost is None:
            self.log_id = other.log_id
            self._line.context["log_id"] = self.log_id or ""
        return self.lost is None

    def close(self) -> None:
        self.epoch += 1
        self._line.close_link()

    async def _await_answer(self) -> bytes | str:
        """The shard's first word on a new connection: the provider's answer, or why there is none."""
        self.lost = None
        self._answer = asyncio.get_running_loop().create_future()
        try:
            return await self._answer
        finally:
            self._answer = None

    def _answered(self, epoch: int, answer: bytes | str) -> None:
        if epoch == self.epoch and self._answer is not None and not self._answer.done():
            self._answer.set_result(answer)

    def _received(self, epoch: int, segment: int, text: bytes) -> None:
        if epoch == self.epoch:
            self._on_message(segment, text)

    def _closed(self, epoch: int, reason: str) -> None:
        if epoch == self.epoch:
            self._answered(epoch, reason)
            message = f"lost the provider: {reason.strip()}"
            self.lost = ProviderError(message, log_id=self.log_id, retryable=True)
            self._on_lost(self.lost)


def _request(endpoint: Endpoint, key: bytes, headers: Mapping[str, str]) -> bytes:
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()):
            raise ConfigError(f"the value for {name} has a character that cannot go in an HTTP header")
    extra = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return (
        f"GET {endpoint.target} HTTP/1.1\r\nHost: {endpoint.authority}\r\nUpgrade: websocket\r\n"
        f"Connection: Upgrade\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {key.decode()}\r\n"
        f"{extra}\r\n"
    ).encode()
