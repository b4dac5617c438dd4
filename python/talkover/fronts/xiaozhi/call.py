"""One device's text messages, turned into a session's terms and back. Audio never comes here.

The shard stops reading after each message until it is resumed, so audio that follows a `listen`
waits for the session that the `listen` opens.
"""

import asyncio
import logging
import math
import secrets
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from talkover.agent.toolkit import MAX_TOOLS, Tool
from talkover.errors import InputError, TalkoverError, ToolError
from talkover.fronts.base import FrontCall, Host
from talkover.fronts.json import read_json
from talkover.fronts.xiaozhi.mcp import DeviceMcp
from talkover.fronts.xiaozhi.screen import ENDING, Screen
from talkover.session import Caller, DuplexSession, Packet, TurnSession, Wishes
from talkover.session.tables import MANUAL, VAD, Event
from talkover.stream.line import Alarm, Line

logger = logging.getLogger(__name__)

WAKE_S = 0.4
"""A `detect` that a `start` follows within this was the wake word. Any other was typed."""
UNASKED_S = 2.0
"""A device that has not listened by then gets a session anyway, so that pushes reach it."""
HEARTBEAT_S = 30.0
"""Between keep-alives, well inside the firmware's 120 s."""
REVOKED = "invalid token: restart the device to activate it"

_TABLES = {"auto": VAD, "manual": MANUAL}


@dataclass(frozen=True, slots=True)
class Admission:
    token: str = field(repr=False)
    """Of the device's character."""
    vision: Mapping[str, str] = field(repr=False)
    """The `url` and `token` for its camera."""


class XiaozhiCall(FrontCall):
    """Implements `session.Front`. `admission` raises `InputError` unless the device is admitted."""

    subtitles = True
    session: TurnSession | DuplexSession | None
    _caller: Caller
    _hello: dict[str, Any]
    _vision: Mapping[str, str]

    def __init__(
        self, line: Line, host: Host, device_id: str | None, admission: Callable[[], Awaitable[Admission]]
    ) -> None:
        super().__init__(line, host)
        self.device_id = device_id
        self._admission = admission
        self._screen = Screen(line)
        self._mcp = DeviceMcp(lambda request: self._screen.send("mcp", payload=request), self._check_turn)
        self._tools: list[Tool] = []
        self._inbox: asyncio.Queue[bytes | Callable[[], Awaitable[None]]] = asyncio.Queue()
        self._timer = Alarm(line)
        self._detected: str | None = None
        self._aborted_at = -math.inf
        self._listening: str | None = None
        """Its mode, from `start` to `stop`."""
        self._turn: bytes | None = None
        """The device's latest, while it is open."""
        self._active_at = time.monotonic()
        line.on_frame = self._on_hello

    def _on_hello(self, _kind: int, _task: bytes, text: bytes) -> None:
        match _parse(text):
            case {"type": "hello"} as hello if hello.get("version", 1) in (1, 2, 3):
                self._hello = hello
                self.line.spawn(self._identify())
            case _:
                self.end("bad message: the first must be a hello of version 1, 2 or 3")

    async def _identify(self) -> None:
        try:
            admission = await self._admission()
        except TalkoverError as error:
            return self.end(str(error) if isinstance(error, InputError) else "the database is unavailable")
        self._vision = admission.vision
        return None if self._ending else self.begin(admission.token)

    async def set_up(self, caller: Caller) -> None:
        """Also serves the messages, one at a time, since any of them may have to wait for an engine."""
        self._caller = caller
        self._screen.greet(int(self._hello.get("version", 1)), self.host.settings.opus_complexity)
        match self._hello:
            case {"features": {"mcp": True}}:
                self.line.spawn(self._discover())
        self.line.spawn(self._keep_alive())
        self._later(UNASKED_S, self._open_unasked)
        self.line.on_frame = lambda _kind, _task, text: self._inbox.put_nowait(text)
        self.line.resume()
        while True:
            if isinstance(item := await self._inbox.get(), bytes):
                await self._take(item)
                self.line.resume()
            else:
                await item()

    # From the device

    async def _take(self, text: bytes) -> None:
        match _parse(text):
            case {"type": "listen", "state": "start"} as message:
                await self._on_start(message.get("mode", "auto"))
            case {"type": "listen", "state": "stop"}:
                self._on_stop()
            case {"type": "listen", "state": "detect", "text": str(words)}:
                await self._type()
                self._detected = words
                # A desktop client aborts before it types, and answers our `tts stop` with a `start`.
                if time.monotonic() - self._aborted_at < WAKE_S:
                    await self._type()
                else:
                    self._later(WAKE_S, self._type)
            case {"type": "abort"} as message:
                self._detected = None
                self._aborted_at = -math.inf if "reason" in message else time.monotonic()
                if self.session is not None:
                    self.session.interrupt()
                self._screen.stop_speaking()
            case {"type": "mcp", "payload": payload}:
                self._mcp.take(payload)
            case None:
                self._mcp.take_broken(text)

    async def _on_start(self, mode: object) -> None:
        if mode not in ("auto", "manual", "realtime"):
            return self._screen.alert("bad message: the mode must be auto, manual or realtime")
        woken, self._detected = self._detected is not None, None
        self._active_at = time.monotonic()
        stopped = self.session if self._listening is None else None
        self._listening = str(mode)
        session = await self._session_for(self._listening)
        if isinstance(session, DuplexSession):
            if session is stopped:
                self.line.open_mic_on_speech()  # which also wakes an engine that went to rest
        elif mode == "manual":
            session.take(self._new_turn(), Event.AUDIO)
        elif woken and (greeting := self.host.settings.greeting):
            session.take(self._new_turn(), Event.SPEAK, greeting)
        else:
            session.take(self._turn or self._new_turn(), Event.START)
        return None

    def _on_stop(self) -> None:
        self._listening = None
        if isinstance(self.session, DuplexSession):
            self.line.close_mic()  # The wake word's burst may be the next audio.
        elif self.session is not None and self._turn is not None:
            self.session.take(self._turn, Event.END)

    async def _type(self) -> None:
        text, self._detected = self._detected, None
        if text is None:
            return
        session = self.session or await self._session_for("manual")
        self._active_at = time.monotonic()
        self._screen.show_question(text)
        if isinstance(session, DuplexSession):
            session.type(text)
        else:
            session.take(turn := self._new_turn(), Event.TEXT, text)
            session.take(turn, Event.END)

    # The session

    async def _session_for(self, mode: str) -> TurnSession | DuplexSession:
        """The two turn-taking modes share one. An engine must start afresh to enter or leave realtime."""
        old, table = self.session, _TABLES.get(mode)
        if isinstance(old, TurnSession) and table is not None:
            old.switch(table)
            return old
        if isinstance(old, DuplexSession) and table is None:
            return old
        if old is not None:
            self._turn = None
            self._caller = await old.vacate(self._caller)
            self.line.send(*ENDING)
        parties = (self.line, self, self._caller, Wishes(), self.host.settings)
        session = self.session = TurnSession(*parties, table) if table else DuplexSession(*parties, bytes(8))
        session.toolkit.set_device_tools(self._tools)
        await session.start()
        return session

    async def _open_unasked(self) -> None:
        if self.session is None:
            await self._session_for("manual")

    async def _listen_again(self) -> None:
        """A device that got no reply is still listening, and will not say so again."""
        if self._listening == "auto" and self._turn is None and isinstance(self.session, TurnSession):
            self.session.take(self._new_turn(), Event.START)

    def _new_turn(self) -> bytes:
        self._turn = secrets.token_bytes(8)
        return self._turn

    def _later(self, delay_s: float, step: Callable[[], Awaitable[None]]) -> None:
        self._timer.set(delay_s, lambda: self._inbox.put_nowait(step))

    async def _discover(self) -> None:
        caller = self._caller
        sees = caller.engine.sees_images or (caller.desk and caller.desk.plan.mode)
        try:
            tools = await self._mcp.discover(self._vision if sees else None)
        except ToolError:
            return logger.warning("the device did not list its tools", extra=self.line.context)
        self._tools = tools[: max(0, MAX_TOOLS - len(caller.tools))]
        if self.session is not None and not self._ending:
            self.session.set_device_tools(self._tools)
        return None

    def _check_turn(self) -> None:
        if self.session is None or not (self.session.turn or self.session.has_task):
            raise ToolError("the user has moved on, so the device cannot be called now")

    async def _keep_alive(self) -> None:
        idle_s = self.host.settings.idle_timeout_s
        while True:
            await asyncio.sleep(min(HEARTBEAT_S, idle_s / 2))
            if (session := self.session) and (session.replies or session.has_task):
                self._active_at = time.monotonic()
            if time.monotonic() - self._active_at > idle_s:
                return self.end()
            self._screen.send("keepalive")

    async def _close(self) -> None:
        self._timer.clear()
        self._mcp.abandon()
        await super()._close()

    # To the device

    def listening(self, turn: bytes, state: Literal["start", "detecting", "stop"]) -> None:
        """The device keeps that state itself."""

    def heard(self, turn: bytes, text: str) -> None:
        self._active_at = time.monotonic()
        self._screen.show_question(text)
        if isinstance(self.session, TurnSession):
            self._screen.start_speaking()

    def replying(self, turn: bytes, sentence: str, first: bool) -> None:
        self._active_at = time.monotonic()
        self._screen.show_mood(sentence, first)

    def caption(self, turn: bytes, sentence: str) -> Packet:
        return self._screen.subtitle(sentence)

    def ending(self, turn: bytes) -> Packet:
        return ENDING

    def finished(self, turn: bytes) -> None:
        super().finished(turn)
        if turn == self._turn:
            self._turn = None
            self._inbox.put_nowait(self._listen_again)

    def working(self, task_id: str, busy: bool) -> None:
        if busy:
            self._screen.send("llm", emotion="thinking")

    def failed(self, turn: bytes, reason: str) -> None:
        self._screen.alert(reason)

    def tell_error(self, reason: str) -> None:
        self._screen.alert(reason)


def _parse(text: bytes) -> Any:
    try:
        return read_json(text)
    except InputError:
        return None
