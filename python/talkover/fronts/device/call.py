"""One device's frames, turned into a session's terms and back. Audio frames never come here."""

import json
from typing import Literal

from talkover import frames
from talkover.errors import InputError, ToolError
from talkover.frames import CONNECTION_TASK, DUPLEX_TASK, FrameType
from talkover.fronts.base import FrontCall, Host
from talkover.fronts.device.auth import Auth, parse_auth
from talkover.fronts.device.emoji import Faces
from talkover.fronts.device.tools import DeviceTools
from talkover.fronts.json import read_json
from talkover.session import Caller, DuplexSession, Packet, TurnSession
from talkover.session.tables import MANUAL, VAD, Event
from talkover.stream.line import Line

IMAGE_LIFETIME_S = 10.0
DISCONNECT_DELAY_S = 3.0

_TURN_EVENTS = {FrameType.TEXT: Event.TEXT, FrameType.SPEAK: Event.SPEAK, FrameType.END: Event.END}


class DeviceCall(FrontCall):
    """Implements `session.Front`."""

    _auth: Auth

    def __init__(self, line: Line, host: Host) -> None:
        super().__init__(line, host)
        self._faces: Faces | None = None
        self._tools: DeviceTools | None = None
        self._leaving = False
        line.on_frame = self._on_first_frame

    def _on_first_frame(self, kind: int, task: bytes, payload: bytes) -> None:
        if kind != FrameType.AUTH:
            return self.end("auth required")
        try:
            self._auth = parse_auth(payload)
        except InputError as refusal:
            return self.end(str(refusal))
        return self.begin(self._auth.token)

    async def set_up(self, caller: Caller) -> None:
        auth, line, settings = self._auth, self.line, self.host.settings
        duplex = auth.mode == "duplex"
        line.authenticate(
            opus_up=auth.opus_up,
            opus_down=settings.opus_form if auth.opus_down else None,
            complexity=settings.opus_complexity,
            turns=not duplex,
            idle_s=settings.idle_timeout_s,
        )
        self._status(CONNECTION_TASK, frames.authenticated(caller.npcid, auth.mode))
        self._faces = None if auth.emoji_mode == "false" else Faces(auth.emoji_mode)
        if duplex:
            session = self.session = DuplexSession(line, self, caller, auth.wishes, settings, DUPLEX_TASK)
            line.on_frame = self._on_duplex_frame
            line.on_image = lambda jpeg: session.see(jpeg, IMAGE_LIFETIME_S)
            line.resume()
            await session.start()
        else:
            table = MANUAL if auth.mode == "manual" else VAD
            turns = self.session = TurnSession(line, self, caller, auth.wishes, settings, table)
            line.on_frame = lambda kind, task, payload: self._on_turn_frame(turns, kind, task, payload)
            line.on_turn = lambda task: self._on_turn_frame(turns, FrameType.AUDIO, task, b"")
            line.on_image = lambda jpeg: turns.see(jpeg, IMAGE_LIFETIME_S)
            await turns.start()
            line.resume()

    # From the device

    def _on_duplex_frame(self, kind: int, task: bytes, payload: bytes) -> None:
        if kind == FrameType.LISTEN:
            self._status(DUPLEX_TASK, frames.LISTEN_IGNORED)
        elif kind == FrameType.SPEAK:
            self._status(DUPLEX_TASK, frames.SPEAK_REFUSED)
        elif kind not in (FrameType.END, FrameType.TEXT):
            self._on_other_frame(kind, DUPLEX_TASK, payload)

    def _on_turn_frame(self, session: TurnSession, kind: int, task: bytes, payload: bytes) -> None:
        if kind == FrameType.AUDIO:
            session.take(task, Event.AUDIO)
        elif kind in _TURN_EVENTS:
            session.take(task, _TURN_EVENTS[FrameType(kind)], payload.decode(errors="replace"))
        elif kind == FrameType.LISTEN:
            self._on_listen(session, task, payload)
        else:
            self._on_other_frame(kind, task, payload)
        self.line.resume()

    def _on_listen(self, session: TurnSession, task: bytes, payload: bytes) -> None:
        try:
            message = read_json(payload)
        except InputError as error:
            self.failed(task, f"bad message: {error}")
            return
        match message:
            case {"state": "start"}:
                session.take(task, Event.START, interrupt=message.get("interrupt") is True)
            case {"state": "stop"}:
                session.take(task, Event.STOP)
            case _:
                self.failed(task, "bad message: LISTEN needs JSON with a state of start or stop")

    def _on_other_frame(self, kind: int, task: bytes, payload: bytes) -> None:
        status = payload.decode(errors="replace").strip() if kind == FrameType.STATUS else None
        if status == frames.PING:
            self._status(CONNECTION_TASK, frames.PONG)
        elif status == frames.DISCONNECT:
            self._status(CONNECTION_TASK, frames.DISCONNECTING)
            if not self._leaving:
                self._leaving = True
                self.alarm.set(DISCONNECT_DELAY_S, self.end)
        elif kind == FrameType.MCP:
            self._on_tools(task, payload)
        else:
            self.failed(CONNECTION_TASK if kind == FrameType.AUTH else task, "bad message")

    def _on_tools(self, task: bytes, payload: bytes) -> None:
        self._tools = self._tools or DeviceTools(self._call_tool)
        try:
            tools = self._tools.take(payload)
            if tools is not None and self.session is not None:
                self.session.set_device_tools(tools)
                self._status(task, f"{frames.TOOLS_REGISTERED}{len(tools)}")
        except InputError as error:
            self.failed(task, f"bad message: {error}")

    # To the device

    def listening(self, turn: bytes, state: Literal["start", "detecting", "stop"]) -> None:
        mode = "duplex" if self._auth.mode == "duplex" else "vad"
        message = {"taskid": turn.decode(errors="replace"), "type": "listen", "state": state, "mode": mode}
        self.line.send(FrameType.LISTEN, turn, json.dumps(message).encode())
        if mode == "vad" and state == "start":
            self._status(turn, frames.LISTENING)

    def heard(self, turn: bytes, text: str) -> None:
        self._status(turn, frames.PROMPT + text)
        if self._faces and (face := self._faces.question(text)):
            self.line.send(FrameType.EMOJI, turn, face)

    def replying(self, turn: bytes, sentence: str, first: bool) -> None:
        if self._faces and (face := self._faces.reply(sentence, first)):
            self.line.send(FrameType.EMOJI, turn, face)

    def caption(self, turn: bytes, sentence: str) -> Packet:
        return (FrameType.TEXT, turn, sentence.encode(errors="replace"))

    def ending(self, turn: bytes) -> Packet:
        return (FrameType.END, turn, b"")

    def working(self, task_id: str, busy: bool) -> None:
        notice = frames.DELEGATION_START if busy else frames.DELEGATION_END
        self._status(DUPLEX_TASK if self._auth.mode == "duplex" else CONNECTION_TASK, notice + task_id)

    def failed(self, turn: bytes, reason: str) -> None:
        self._status(turn, frames.ERROR + reason)

    def tell_error(self, reason: str) -> None:
        # Clients take any STATUS with this word in it for a successful AUTH.
        self.failed(CONNECTION_TASK, reason.replace("NPCID", "npcid"))

    async def _close(self) -> None:
        if self._tools is not None:
            self._tools.abandon()
        await super()._close()

    def _call_tool(self, payload: bytes) -> None:
        session = self.session
        turn = session.turn if session else None
        if turn is None and session and session.has_task:
            turn = CONNECTION_TASK  # a task works on between turns
        if turn is None:
            raise ToolError("the user has moved on, so the device cannot be called now")
        self.line.send(FrameType.MCP, turn, payload)

    def _status(self, task: bytes, text: str) -> None:
        self.line.send(FrameType.STATUS, task, text.encode(errors="replace"))
