"""A device on a bare socket, so that it can fail in ways that the client library cannot."""

import asyncio
import ctypes
import socket
import struct
from collections import deque
from contextlib import suppress

from talkover.errors import ProtocolError
from talkover.frames import CONNECTION_TASK, ERROR, PING, PONG, FrameParser, FrameType, encode_frame

SMALL_BUFFER = 1024
"""Bytes of receive buffer, as on a microcontroller."""
_SO_ATTACH_FILTER = 26
_DROP_ALL = struct.pack("HBBI", 0x06, 0, 0, 0)
"""The classic BPF program `ret #0`."""


class Device:
    def __init__(self, codec: str = "pcm", small_buffer: bool = False) -> None:
        self._codec = codec
        self._parser = FrameParser("down", codec)
        self._frames: deque[tuple[int, bytes, int, bytes]] = deque()
        self._loop = asyncio.get_running_loop()
        self._socket = socket.socket()
        self._socket.setblocking(False)
        if small_buffer:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, SMALL_BUFFER)

    async def connect(self, port: int) -> None:
        await self._loop.sock_connect(self._socket, ("127.0.0.1", port))

    async def call(self, port: int, token: str, voice: str = "") -> None:
        """Start a duplex call. A refusal raises `ProtocolError`."""
        await self.connect(port)
        await self.send(FrameType.AUTH, f"{token}##mode:duplex##format:{self._codec}##voiceid:{voice}")
        while (frame := await self.next_frame())[0] != FrameType.LISTEN:
            if frame[3].startswith(ERROR.encode()):
                raise ProtocolError(frame[3].decode())

    async def write(self, data: bytes) -> None:
        with suppress(ConnectionError):
            await self._loop.sock_sendall(self._socket, data)

    async def send(self, kind: int, payload: bytes | str) -> None:
        await self.write(encode_frame(kind, CONNECTION_TASK, 0, payload))

    async def next_frame(self) -> tuple[int, bytes, int, bytes]:
        while not self._frames:
            if not (data := await self._read()):
                raise ProtocolError("the gateway hung up")
            self._frames.extend(self._parser.feed(data))
        return self._frames.popleft()

    async def ping(self) -> None:
        await self.send(FrameType.STATUS, PING)
        while (await self.next_frame())[3] != PONG.encode():
            pass

    async def last_words(self) -> bytes:
        """All that comes until the gateway hangs up."""
        words = b""
        while data := await self._read():
            words += data
        return words

    async def hang_up(self) -> None:
        """In good order: closing with input unread would send a reset."""
        self._socket.shutdown(socket.SHUT_WR)
        await self.last_words()

    def vanish(self) -> None:
        """As after a power cut: our kernel drops this socket's packets and answers none. Linux only."""
        program = ctypes.create_string_buffer(_DROP_ALL)
        self._socket.setsockopt(
            socket.SOL_SOCKET, _SO_ATTACH_FILTER, struct.pack("HP", 1, ctypes.addressof(program))
        )

    def reset(self) -> None:
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close()

    def close(self) -> None:
        self._socket.close()

    async def _read(self) -> bytes:
        try:
            return await self._loop.sock_recv(self._socket, 1 << 16)
        except ConnectionError:
            return b""
