"""What a device is told: its subtitles, its face, its notices, and the cues of its player."""

from typing import Any

import orjson

from talkover.frames import FrameType
from talkover.session import Packet
from talkover.session.emotion import emotion
from talkover.stream.line import Line

# The packet types that steer the downlink: `cue` in rust/core/src/device/spurts.rs.
_OPEN, _CLOSE, _CUT = FrameType.SPEAK, FrameType.END, FrameType.LISTEN
_NO_TURN = bytes(8)
_AUDIO = {"format": "opus", "sample_rate": 16_000, "channels": 1, "frame_duration": 60}
_NEUTRAL = "neutral"

ENDING: Packet = (_CLOSE, _NO_TURN, b"")
"""`tts stop`, once all that was sent has been heard."""


class Screen:
    __slots__ = ("_face", "_line", "_session_id")

    def __init__(self, line: Line) -> None:
        self._line = line
        self._session_id = line.context["call_id"]
        self._face = _NEUTRAL

    def greet(self, version: int, complexity: int | None) -> None:
        self.send("hello", transport="websocket", version=version, audio_params=_AUDIO)
        opening, closing = (self._packet("tts", state=state)[2] for state in ("start", "stop"))
        self._line.spurts(version=version, complexity=complexity, opening=opening, closing=closing)

    def send(self, kind: str, **fields: Any) -> None:
        self._line.send(*self._packet(kind, **fields))

    def subtitle(self, sentence: str) -> Packet:
        return self._packet("tts", state="sentence_start", text=_encodable(sentence))

    def show_question(self, text: str) -> None:
        self.send("stt", text=_encodable(text))

    def show_mood(self, sentence: str, first: bool) -> None:
        """A reply wears the first mood in it. Sentences are known too early to change it any later."""
        face = emotion(sentence) or _NEUTRAL
        if first or self._face == _NEUTRAL != face:
            self._face = face
            self.send("llm", emotion=face)

    def alert(self, message: str) -> None:
        self.send("alert", status="Error", message=_encodable(message), emotion="sad")

    def start_speaking(self) -> None:
        """`tts start` ahead of a reply, whose audio then need not wait for the device to get ready."""
        self._line.send(_OPEN, _NO_TURN, b"")

    def stop_speaking(self) -> None:
        """`tts stop` at once."""
        self._line.send(_CUT, _NO_TURN, b"")

    def _packet(self, kind: str, **fields: Any) -> Packet:
        return (
            FrameType.TEXT,
            _NO_TURN,
            orjson.dumps({"type": kind, "session_id": self._session_id} | fields),
        )


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()
