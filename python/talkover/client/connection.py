"""Frames to and from a server, with no meaning attached: the layer under a `Call`."""

from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ssl import SSLContext
from typing import NamedTuple, Self

from talkover.client.transport import Transport, open_transport
from talkover.errors import InputError, ProtocolError
from talkover.frames import CONNECTION_TASK, Codec, FrameParser, FrameType, encode_frame

# Seconds to wait for each step of opening a call, as the vendor's clients do.
OPEN_TIMEOUT = 10.0
CLOSED = "the connection is closed"


class Frame(NamedTuple):
    type: FrameType
    task: bytes
    seq: int
    payload: bytes

    @property
    def text(self) -> str:
        return self.payload.decode(errors="replace")


class Connection:
    """Iterating gives each frame until the server closes. One task may read while others send."""

    def __init__(self, transport: Transport, parser: FrameParser) -> None:
        self._transport = transport
        self._parser = parser
        self._frames: deque[tuple[int, bytes, int, bytes]] = deque()

    async def send(
        self, type: int, payload: bytes | str = b"", *, task: bytes | str = CONNECTION_TASK, seq: int = 0
    ) -> None:
        """Send one frame. Audio is taken for PCM; for Opus, `write` the result of `encode_frame`."""
        await self.write(encode_frame(type, task, seq, payload))

    async def write(self, data: bytes) -> None:
        """Send bytes as they are, waiting while the server is behind."""
        try:
            await self._transport.write(data)
        except OSError as error:
            raise ProtocolError(CLOSED) from error

    async def recv(self) -> Frame:
        """The next frame. Raises `ProtocolError` at the end. Cancelling loses nothing."""
        if frame := await anext(self, None):
            return frame
        raise ProtocolError(CLOSED)

    async def close(self) -> None:
        """Close without a word to the server."""
        await self._transport.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Frame:
        while not self._frames:
            if not (data := await self._transport.read()):
                raise StopAsyncIteration
            try:
                self._frames.extend(self._parser.feed(data))
            except InputError as error:
                raise ProtocolError(f"the server broke the protocol: {error}") from error
        type, task, seq, payload = self._frames.popleft()
        return Frame(FrameType(type), task, seq, payload)


@asynccontextmanager
async def dial(
    url: str, *, downlink: Codec = "pcm", ssl: SSLContext | None = None, timeout: float = OPEN_TIMEOUT
) -> AsyncIterator[Connection]:
    """Open a connection and send nothing, not even AUTH."""
    parser = FrameParser("down", downlink)
    connection = Connection(await open_transport(url, ssl, timeout), parser)
    try:
        yield connection
    finally:
        await connection.close()
