"""One call, from the device's side."""

import asyncio
import secrets
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from ssl import SSLContext
from typing import Any, Self, get_args

import numpy as np
import orjson
from numpy.typing import NDArray

from talkover import frames
from talkover._core import OpusDecoder
from talkover.client.audio import FRAME_BYTES, Samples, Uplink, to_bytes
from talkover.client.connection import CLOSED, OPEN_TIMEOUT, Connection, dial
from talkover.client.events import Audio, Event, Failure, Listen, Notice, ToolCall, to_event
from talkover.client.tools import Tools
from talkover.client.transport import CLOSE_TIMEOUT
from talkover.errors import InputError, ProtocolError
from talkover.frames import Codec, FrameType, Mode, encode_frame, encode_image


class Call:
    """Made by `connect`. Iterating gives each event until the server closes.

    Nothing is read, and so no tool runs, unless some task is iterating. Others may send meanwhile.
    Sending raises `ProtocolError` once the connection is closed; cancelling it never cuts a frame.
    """

    def __init__(self, connection: Connection, mode: Mode, uplink: Codec, downlink: Codec) -> None:
        self.connection = connection
        """The frames under this call. One read from here gives no event."""
        self.npcid = ""
        """The id of the character that answers."""
        self._mode = "vad" if mode == "auto" else mode
        self._codec = uplink
        self._uplink = Uplink(uplink)
        self._decode = OpusDecoder().decode if downlink == "opus" else Samples().whole
        self._turn = frames.DUPLEX_TASK if mode == "duplex" else None
        self._seq = 0
        self._images = 0
        self._tools = Tools(())
        self._running: set[asyncio.Task[None]] = set()
        self._early: deque[Event] = deque()

    async def send_audio(self, audio: bytes | NDArray[np.int16], *, realtime: bool = False) -> None:
        """Send 16 kHz mono PCM16 of any length: at once, or as fast as a microphone would give it.

        This opens a turn if none is open. In vad a turn closes when the server stops listening.
        """
        pcm = to_bytes(audio)
        for at in range(0, len(pcm), FRAME_BYTES):
            piece = pcm[at : at + FRAME_BYTES]
            if realtime:
                await self._uplink.pace(piece)
            task = self._turn or (await self.start_turn() if self._mode == "vad" else self._open_turn())
            await self._send_payloads(task, self._uplink.encode(piece))

    async def start_turn(self, *, interrupt: bool = False) -> bytes:
        """Open a new turn and return its id. In manual, or with `interrupt`, this cancels the reply."""
        self._need_turns("start_turn")
        task = self._open_turn()
        await self._listen(task, "start", **({"interrupt": True} if interrupt else {}))
        return task

    async def end_turn(self) -> bytes:
        """Say that the user has finished speaking, and return the turn's id."""
        self._need_turns("end_turn")
        task = self._turn or self._open_turn()
        self._turn = None
        await self._send_payloads(task, self._uplink.flush())
        if self._mode == "vad":
            await self._listen(task, "stop")
        else:
            await self.connection.send(FrameType.END, task=task, seq=self._seq)
        return task

    async def send_text(self, text: str) -> bytes:
        """Send a typed message as a turn of its own, and return its id."""
        self._need_turns("send_text")
        task, self._turn = _new_task(), None
        await self.connection.write(
            encode_frame(FrameType.TEXT, task, 0, text) + encode_frame(FrameType.END, task, 1)
        )
        return task

    async def speak(self, text: str) -> bytes:
        """Have `text` voiced as written, without the model, and return the turn's id."""
        self._need_turns("speak")
        task, self._turn = _new_task(), None
        await self.connection.send(FrameType.SPEAK, text, task=task)
        return task

    async def send_image(self, jpeg: bytes) -> None:
        """Show the model a camera picture."""
        self._images += 1
        for frame in encode_image(f"img{self._images % 100_000:05}", jpeg):
            await self.connection.write(frame)

    async def set_tools(self, *functions: Callable[..., Any]) -> None:
        """Offer these functions to the model, in place of any offered before."""
        self._tools = Tools(functions)
        await self.connection.send(FrameType.MCP, self._tools.registration, task=frames.TOOLS_TASK)

    async def ping(self) -> None:
        """Keep the connection alive. The answer is `Notice("PONG")`."""
        await self.connection.send(FrameType.STATUS, frames.PING)

    async def disconnect(self) -> None:
        """Ask the server to close. Leaving `connect` does this too, and does not wait."""
        await self.connection.send(FrameType.STATUS, frames.DISCONNECT)

    async def recv(self) -> Event:
        """The next event. Raises `ProtocolError` at the end. Cancelling loses nothing."""
        if event := await anext(self, None):
            return event
        raise ProtocolError(CLOSED)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if self._early:
            return self._early.popleft()
        while (frame := await anext(self.connection)).type is FrameType.AUDIO:
            if pcm := self._decode(frame.payload):
                return Audio(pcm, task=frame.task)
        event = to_event(frame)
        if isinstance(event, ToolCall):
            running = asyncio.create_task(self._answer(event))
            self._running.add(running)
            running.add_done_callback(self._running.discard)
        elif self._mode == "vad" and event == Listen("stop", task=self._turn or b""):
            self._turn = None
        return event

    async def _open(self, auth: str, tools: Iterable[Callable[..., Any]], timeout: float) -> None:
        await self.connection.send(FrameType.AUTH, auth)
        early = await self._until(_is_acceptance, "answer to AUTH", timeout)
        if isinstance(accepted := early.pop(), Notice):
            self.npcid = accepted.text.partition("NPCID:")[2].partition(",")[0].strip()
        if functions := tuple(tools):
            await self.set_tools(*functions)
        if self._mode == "duplex":
            early += (await self._until(lambda event: isinstance(event, Listen), "LISTEN", timeout))[:-1]
        self._early.extend(early)

    async def _until(self, wanted: Callable[[Event], bool], what: str, timeout: float) -> list[Event]:
        """The events of a call that is still opening, up to and with the wanted one."""
        events: list[Event] = []
        try:
            async with asyncio.timeout(timeout):
                async for event in self:
                    if isinstance(event, Failure):
                        raise ProtocolError(f"the server refused the call: {event.reason}")
                    events.append(event)
                    if wanted(event):
                        return events
        except TimeoutError:
            raise ProtocolError(f"the server sent no {what} within {timeout:g} s") from None
        raise ProtocolError(f"the server closed the connection with no {what}")

    async def _leave(self) -> None:
        for running in self._running:
            running.cancel()
        await asyncio.gather(*self._running, return_exceptions=True)
        with suppress(ProtocolError, TimeoutError):
            await asyncio.wait_for(self.disconnect(), CLOSE_TIMEOUT)

    async def _answer(self, call: ToolCall) -> None:
        result = await self._tools.answer(call)
        with suppress(ProtocolError):
            await self.connection.send(FrameType.MCP, result, task=call.task)

    def _need_turns(self, method: str) -> None:
        if self._mode == "duplex":
            raise InputError(f"{method} needs mode manual or vad; a duplex call takes only audio and images")

    def _open_turn(self) -> bytes:
        self._uplink.flush()
        self._turn, self._seq = _new_task(), 0
        return self._turn

    async def _listen(self, task: bytes, state: str, **more: bool) -> None:
        message = {"taskid": task.decode(), "type": "listen", "state": state, **more}
        await self.connection.send(FrameType.LISTEN, orjson.dumps(message), task=task)

    async def _send_payloads(self, task: bytes, payloads: list[bytes]) -> None:
        for payload in payloads:
            frame = encode_frame(FrameType.AUDIO, task, self._seq, payload, self._codec)
            self._seq += 1
            await self.connection.write(frame)


def _new_task() -> bytes:
    return secrets.token_hex(4).encode()


def _is_acceptance(event: Event) -> bool:
    return isinstance(event, Notice) and "NPCID:" in event.text


def _auth(token: str, parameters: dict[str, str]) -> str:
    for name, value in {"token": token, **parameters}.items():
        if "#" in name + value:
            raise InputError(f"{name} must not contain '#'")
    return "##".join([token, *(f"{name}:{value}" for name, value in parameters.items())])


@asynccontextmanager
async def connect(
    url: str,
    token: str,
    *,
    mode: Mode = "duplex",
    uplink: Codec = "pcm",
    downlink: Codec = "pcm",
    tools: Iterable[Callable[..., Any]] = (),
    ssl: SSLContext | None = None,
    timeout: float = OPEN_TIMEOUT,
    **parameters: str,
) -> AsyncIterator[Call]:
    """Open a call to `tcp://host:port` or a `ws://` or `wss://` URL, ready for audio.

    Other keywords are AUTH parameters, such as `voiceid`, `lang` and `emoji_mode`. `timeout` is in
    seconds, for each step of opening. Raises `ProtocolError` if the server refuses or is silent.
    """
    for name, value, allowed in (
        ("mode", mode, Mode),
        ("uplink", uplink, Codec),
        ("downlink", downlink, Codec),
    ):
        if value not in get_args(allowed):
            raise InputError(f"{name} must be one of {', '.join(get_args(allowed))}; got {value!r}")
    if reserved := parameters.keys() & {"format", "input_audio_format"}:
        raise InputError(f"choose codecs with uplink and downlink, not {reserved.pop()}")
    auth = _auth(token, {"mode": mode, "format": downlink, "input_audio_format": uplink, **parameters})
    async with dial(url, downlink=downlink, ssl=ssl, timeout=timeout) as connection:
        call = Call(connection, mode, uplink, downlink)
        try:
            await call._open(auth, tools, timeout)
            yield call
        finally:
            await call._leave()
