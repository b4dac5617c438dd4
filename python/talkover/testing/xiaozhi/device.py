"""A model of a xiaozhi-esp32 device: the firmware's states, its playback queue and its rules for dropping."""

import asyncio
import secrets
import struct
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, Literal, Self

import httpx
import orjson
from websockets.client import ClientProtocol
from websockets.frames import Frame, Opcode
from websockets.uri import parse_uri

from talkover._core import OpusDecoder, OpusEncoder
from talkover.errors import ProtocolError
from talkover.testing.xiaozhi.mcp import McpServer

Mode = Literal["auto", "manual", "realtime"]

QUEUE = 20
"""Packets that wait to be decoded, as in firmware 2.5. One more is dropped without a word."""
FRAME_S = 0.06
_FRAME_BYTES = 1920
_SWITCH_S = 0.03
"""How long `tts start` takes to act. The firmware gives no figure; it is one pass of another task."""
_HEADERS = {1: struct.Struct(""), 2: struct.Struct(">HHIII"), 3: struct.Struct(">BBH")}


class XiaozhiDevice:
    """`boot`, then `connect`, then act as its user would. Use it with `async with`.

    `tools` maps each name that it lists to a function of the call's arguments.
    """

    def __init__(
        self,
        ota_url: str,
        *,
        mac: str | None = None,
        client_id: str | None = None,
        version: int = 1,
        tools: Mapping[str, Callable[..., object]] | None = None,
    ) -> None:
        self.mac = mac or secrets.token_bytes(6).hex(":")
        self.client_id = client_id or str(uuid.uuid4())
        self.version = version
        self.mcp = McpServer(tools or {})
        self.websocket: dict[str, Any] = {}
        """What the last bootstrap left in flash."""
        self.state: Literal["closed", "idle", "listening", "speaking"] = "closed"
        self.messages: list[dict[str, Any]] = []
        self.packets: list[bytes] = []
        """Those that were played or are queued."""
        self.dropped = 0
        """Packets that came outside the speaking state or to a full queue, or that `tts start` flushed."""
        self.early_stops = 0
        """How often `tts stop` came before the end of playout, where some builds cut the tail."""
        self.subtitles: list[tuple[int, str]] = []
        """Each with the number of packets that had come before it."""
        self._ota_url = ota_url
        self._mode: Mode = "manual"
        self._speaking_from = self._stalled_until = self._ends_at = 0.0
        self._starts: deque[float] = deque()
        self._voice = bytearray()
        self._encoder = OpusEncoder("bare")
        self._streaming = self._resuming = False
        self._tasks: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.hang_up()

    @property
    def headers(self) -> dict[str, str]:
        return {"Device-Id": self.mac, "Client-Id": self.client_id, "User-Agent": "model-board/2.5.0"}

    @property
    def audio(self) -> bytes:
        """What it played, as 16 kHz PCM16."""
        return b"".join(map(OpusDecoder().decode, self.packets))

    def count(self, kind: str, state: str | None = None) -> int:
        """Messages so far of this `type` and `state`."""
        return sum(m["type"] == kind and m.get("state") == state for m in self.messages)

    async def boot(self) -> str | None:
        """Bootstrap, and return the activation code that it would show."""
        async with httpx.AsyncClient(trust_env=False) as http:
            response = await http.post(self._ota_url, headers=self.headers, json={"version": 2})
        if response.status_code != 200 or "mqtt" in (reply := response.json()) or "websocket" not in reply:
            raise ProtocolError(f"the bootstrap gave no WebSocket: HTTP {response.status_code}")
        self.websocket = reply["websocket"]
        return reply["activation"]["code"] if "activation" in reply else None

    async def connect(self) -> None:
        """Dial and say hello. Raises `ProtocolError` if the server hangs up instead of answering."""
        uri = parse_uri(self.websocket["url"])
        reader, self._writer = await asyncio.open_connection(uri.host, uri.port, ssl=uri.secure or None)
        self._socket = ClientProtocol(uri)
        request = self._socket.connect()
        request.headers.update(self.headers, Authorization=f"Bearer {self.websocket['token']}")
        self._socket.send_request(request)
        self._flush()
        self._socket.receive_data(await reader.readuntil(b"\r\n\r\n"))
        if self._socket.handshake_exc:
            raise ProtocolError(f"the upgrade failed: {self._socket.handshake_exc}")
        self.state, greeted = "idle", self.count("hello")
        self._tasks = [asyncio.create_task(self._read(reader)), asyncio.create_task(self._record())]
        audio = {"format": "opus", "sample_rate": 16_000, "channels": 1, "frame_duration": 60}
        self.send(
            "hello", version=self.version, features={"mcp": True}, transport="websocket", audio_params=audio
        )
        await self.until(lambda: self.count("hello") > greeted)

    async def hang_up(self) -> None:
        """Drop the connection with no close frame."""
        tasks, self._tasks, self.state = self._tasks, [], "closed"
        for task in tasks:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task
        if tasks:
            self._writer.close()

    async def until(self, condition: Callable[[], object], timeout_s: float = 30) -> None:
        """Raises `ProtocolError` if the server hangs up first, or `TimeoutError`."""
        async with asyncio.timeout(timeout_s):
            while not condition():
                if self.state == "closed":
                    alerts = [m["message"] for m in self.messages if m["type"] == "alert"]
                    raise ProtocolError(": ".join(["the server hung up", *alerts[-1:]]))
                await asyncio.sleep(0.005)

    # What its user does

    def wake(self, mode: Mode = "auto", before: bytes = b"") -> None:
        """The wake word. `before` is the audio that held it, which goes out in a burst."""
        for packet in OpusEncoder("bare").encode(before):
            self._send_audio(packet)
        self.send("listen", state="detect", text="你好小智")
        self.listen(mode)

    def listen(self, mode: Mode = "auto") -> None:
        self._mode, self.state, self._streaming, self._resuming = mode, "listening", True, False
        self.send("listen", state="start", mode=mode)

    async def say(self, pcm: bytes) -> None:
        """Speak 16 kHz PCM16 in real time. What is said while the microphone is off is lost."""
        self._voice += pcm
        await self.until(lambda: not self._voice, len(pcm) / 32_000 + 30)

    def release(self) -> None:
        """Let go of the push-to-talk button."""
        self.state, self._streaming = "idle", False
        self.send("listen", state="stop")

    def abort(self) -> None:
        """It stays in the speaking state until the server says stop."""
        self.send("abort")

    def type(self, text: str) -> None:
        """As a desktop client does."""
        self.send("listen", state="detect", text=text)

    def stall(self, seconds: float) -> None:
        """Nothing arrives for a while, and then all that was sent meanwhile."""
        self._stalled_until = time.monotonic() + seconds

    def send(self, kind: str, **fields: Any) -> None:
        self.send_text(orjson.dumps({"type": kind} | fields))

    def send_text(self, text: bytes) -> None:
        if self.state != "closed" and not self._socket.close_rcvd:
            self._socket.send_text(text)
            self._flush()

    # The firmware

    def _flush(self) -> None:
        self._writer.write(b"".join(self._socket.data_to_send()))

    def _send_audio(self, packet: bytes) -> None:
        fields = {1: (), 2: (2, 0, 0, 0, len(packet)), 3: (0, 0, len(packet))}[self.version]
        self._socket.send_binary(_HEADERS[self.version].pack(*fields) + packet)
        self._flush()

    async def _record(self) -> None:
        due = time.monotonic()
        while self.state != "closed":
            if self._resuming and time.monotonic() >= self._ends_at:
                self.listen("auto")
            frame, self._voice = self._voice[:_FRAME_BYTES], self._voice[_FRAME_BYTES:]
            if self._streaming:
                self._send_audio(self._encoder.encode(bytes(frame).ljust(_FRAME_BYTES, b"\0"))[0])
            due += FRAME_S
            await asyncio.sleep(due - time.monotonic())

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            with suppress(ConnectionError):
                while data := await reader.read(1 << 16):
                    if (stall := self._stalled_until - time.monotonic()) > 0:
                        await asyncio.sleep(stall)
                    self._socket.receive_data(data)
                    for frame in self._socket.events_received():
                        if isinstance(frame, Frame) and frame.opcode is Opcode.BINARY:
                            self._on_audio(bytes(frame.data))
                        elif isinstance(frame, Frame) and frame.opcode is Opcode.TEXT:
                            self._on_text(orjson.loads(frame.data))
                    if self._socket.close_rcvd:
                        return
                    self._flush()
        finally:
            self.state = "closed"

    def _waiting(self, now: float) -> int:
        while self._starts and self._starts[0] <= now:
            self._starts.popleft()
        return len(self._starts)

    def _on_audio(self, message: bytes) -> None:
        now, header = time.monotonic(), _HEADERS[self.version]
        if self.state != "speaking" or now < self._speaking_from or self._waiting(now) >= QUEUE:
            self.dropped += 1
            return
        *_, size = (len(message), *header.unpack_from(message))
        self.packets.append(message[header.size :][:size])
        self._starts.append(max(now, self._ends_at))
        self._ends_at = self._starts[-1] + FRAME_S

    def _on_text(self, message: dict[str, Any]) -> None:
        self.messages.append(message)
        now = time.monotonic()
        match message:
            case {"type": "tts", "state": "start"} if self.state != "speaking":
                flushed = self._waiting(now)
                del self.packets[len(self.packets) - flushed :]
                self._starts.clear()
                self.dropped += flushed
                self.state, self._speaking_from, self._ends_at = "speaking", now + _SWITCH_S, now
                self._streaming, self._resuming = self._streaming and self._mode == "realtime", False
            case {"type": "tts", "state": "stop"} if self.state == "speaking":
                self.early_stops += now < self._ends_at
                self.state = "idle" if self._mode == "manual" else "listening"
                self._resuming = self._mode == "auto"
            case {"type": "tts", "state": "sentence_start", "text": text}:
                self.subtitles.append((len(self.packets), text))
            case {"type": "mcp", "payload": request} if answer := self.mcp.answer(request):
                self.send_text(b'{"type":"mcp","payload":%b}' % answer)
