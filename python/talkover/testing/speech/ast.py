"""Doubao AST translation: bare protobuf, and one session to a connection."""

import asyncio
from typing import Any, Literal

from websockets.asyncio.server import ServerConnection

from talkover.testing import voice
from talkover.testing.hearing import Heard
from talkover.testing.options import Failure
from talkover.testing.script import Reply
from talkover.testing.session import Event
from talkover.testing.speech import ast_wire as wire
from talkover.testing.speech.envelope import NAMES, identify
from talkover.testing.speech.service import (
    SUCCESS,
    UNKNOWN_EVENT,
    Refused,
    Route,
    SpeechSession,
    SpeechSimulator,
    whole_samples,
)

CLONING = {"zh", "en", "de", "fr", "es", "id", "ja", "pt"}  # languages that keep the speaker's own voice
LANGUAGES = CLONING | {"ko", "tr", "ms", "nl", "ro", "pl", "cs", "ar", "th", "vi", "ru", "it"}
DIALECTS = {"yue-CN", "sh-CN"}
PIVOTS = {"zh", "en"}
VOICES = ("zh_female_vv_uranus_bigtts", "zh_male_jingqiangkanye_emo_mars_bigtts")
SOURCE = {"format": "wav", "codec": "raw", "rate": 16_000, "bits": 16, "channel": 1}
MAX_CORPUS = 1000  # entries
MUTED_AFTER, MUTED_EVERY = 2000, 1000  # ms of silence


def _check_languages(params: Event) -> None:
    mode, source, target = (params.get(key) for key in ("mode", "source_language", "target_language"))
    if mode not in ("s2t", "s2s"):
        raise Refused("request.mode is s2t or s2s")
    sources, targets = LANGUAGES | DIALECTS, LANGUAGES
    if mode == "s2s":
        sources, targets = (sources, PIVOTS) if params.get("speaker_id") in VOICES else (CLONING, CLONING)
    supported = source in sources and target in targets and source != target and {source, target} & PIVOTS
    if not supported and (source, target) != ("zhen", "zhen"):
        raise Refused(f"{mode} does not translate {source} to {target} in this voice")


def _check_corpus(params: Event) -> None:
    corpus = params.get("corpus", {})
    if len(corpus.get("hot_words_list", ())) + len(corpus.get("glossary_list", ())) > MAX_CORPUS:
        raise Refused(f"the corpus has over {MAX_CORPUS} entries")


def _target_encoding(target: Event) -> tuple[str, int]:
    match target.get("format"), target.get("rate"):
        case "ogg_opus", _:
            return "ogg_opus", 48_000
        case "pcm", 16_000:
            return "pcm", 16_000
        case "pcm", 24_000:
            return "float", 24_000
    raise Refused("target_audio is ogg_opus, or pcm at 16000 or 24000", Failure.BAD_AUDIO)


class AstSession(SpeechSession):
    def __init__(self, simulator: "AstSimulator", socket: ServerConnection) -> None:
        super().__init__(simulator, socket)
        self.state: Literal["new", "starting", "active", "finishing"] = "new"
        self._sentences: asyncio.Queue[Heard | None] = asyncio.Queue()
        self._target: tuple[str, int] | None = None
        self._told = ""  # of the source sentence under way
        self._muted_ms = 0

    async def emit(self, event: str | int, *, meta: Event | None = None, **fields: Any) -> None:
        """Send a `TranslateResponse`, given by name or number. `meta` adds to its `response_meta`."""
        name, number = identify(event)
        if self.quirks.unknown_events and self.state == "active" and number != UNKNOWN_EVENT:
            await self.emit(UNKNOWN_EVENT)
        body = {"response_meta": {"SessionID": self.id, **(meta or {})}, "event": number, **fields}
        await self._write(
            wire.encode(body, wire.RESPONSE), {"type": name, "session_id": self.id, "payload": body}
        )

    async def on_message(self, message: bytes) -> None:
        try:
            body = wire.decode(message, wire.REQUEST)
        except ValueError as error:
            raise Refused(f"not a TranslateRequest: {error}", Failure.BAD_EVENT) from None
        self._touch()
        name, session_id = (
            NAMES.get(body.get("event", 0), ""),
            body.get("request_meta", {}).get("SessionID", ""),
        )
        if name not in ("StartSession", "TaskRequest", "UpdateConfig", "FinishSession"):
            raise Refused(f"event {body.get('event')} is unknown", Failure.BAD_EVENT)
        if name != "TaskRequest":
            self._record({"type": name, "session_id": session_id, "payload": body})
        if self.state != ("new" if name == "StartSession" else "active"):
            raise Refused(f"{name} came while {self.state}")
        if name == "StartSession":
            await self._start(session_id, body)
        elif session_id != self.id:
            raise Refused(f"{name} has the id of another session")
        elif name == "TaskRequest":
            await self._take_audio(body.get("source_audio", {}))
        elif name == "UpdateConfig":
            self._update(body.get("request", {}))
        else:
            self.state = "finishing"
            await self._commit()
            self._sentences.put_nowait(None)

    async def on_heard(self, heard: Heard) -> None:
        if heard.stage == "start":
            self._told = ""
            await self.emit("SourceSubtitleStart", start_time=heard.start_ms)
        elif delta := heard.text.removeprefix(self._told):
            self._told = heard.text
            await self.emit("SourceSubtitleResponse", text=delta)
        if heard.stage == "end":
            params, detected = self.config["request"], {}
            if params.get("enable_source_language_detect"):
                detected = {"detected_language": params["source_language"][:2], "language_confidence": 0.75}
            times: Event = {"start_time": heard.start_ms, "end_time": heard.end_ms}
            await self.emit("SourceSubtitleEnd", text=heard.text, **times, **detected)
            self._sentences.put_nowait(heard)

    def tick(self) -> None:
        if self.state != "finishing":
            super().tick()

    async def _error(self, code: int, message: str, by: Route | None) -> None:
        self._hush()
        name = "SessionFinished" if by == "finish" else "SessionFailed"
        await self.emit(name, meta={"StatusCode": code, "Message": message})
        self.drop()

    async def _start(self, session_id: str, body: Event) -> None:
        self._adopt(session_id, body)
        params = body.get("request", {})
        _check_languages(params)
        _check_corpus(params)
        if {"codec": "raw"} | body.get("source_audio", {}) != SOURCE:
            raise Refused(f"source_audio is not {SOURCE}", Failure.BAD_AUDIO)
        if params["mode"] == "s2s":
            self._target = _target_encoding(body.get("target_audio", {}))
        self.state = "starting"
        if not await self._doomed():
            self._speak(self._run())

    def _update(self, params: Event) -> None:
        _check_corpus(params)
        for key in params.keys() & {"mode", "source_language", "target_language"}:
            if params[key] != self.config["request"][key]:
                raise Refused(f"{key} cannot change")

    async def _take_audio(self, audio: Event) -> None:
        if "data" in audio:
            raise Refused("audio goes in binary_data, not in data", Failure.EMPTY_AUDIO)
        pcm = whole_samples(audio.get("binary_data", b""))
        self._record({"type": "TaskRequest"}, pcm)
        await self._listen(pcm)
        if self.hearing.quiet_ms >= MUTED_AFTER and self.hearing.ms - self._muted_ms >= MUTED_EVERY:
            self._muted_ms = self.hearing.ms
            await self.emit("AudioMuted", muted_duration_ms=self.hearing.quiet_ms)

    async def _run(self) -> None:
        await self.clock.sleep(self.timing.created)
        self._touch()
        await self.emit("SessionStarted")
        self.state, self.ready = "active", True
        self._simulator.changes.notify()
        while heard := await self._sentences.get():
            reply = self._resolve(heard.turn.reply) if heard.text else None
            if isinstance(reply, Failure):
                await self.fail(reply)
                return
            if reply:
                await self._translate(heard, reply)
        await self.clock.sleep(self.timing.closed)
        billing = {
            "Items": [{"Unit": "input_audio_tokens", "Quantity": 4.0}],
            "DurationMsec": self.hearing.ms,
        }
        await self.emit("UsageResponse", meta={"StatusCode": SUCCESS, "Message": "OK", "Billing": billing})
        await self.emit("SessionFinished")

    async def _translate(self, heard: Heard, reply: Reply) -> None:
        await self.clock.sleep(self.timing.reply)
        await self.emit("TranslationSubtitleStart", start_time=heard.start_ms)
        for delta in voice.deltas(reply.text):
            await self.emit("TranslationSubtitleResponse", text=delta)
        await self.emit(
            "TranslationSubtitleEnd", text=reply.text, start_time=heard.start_ms, end_time=heard.end_ms
        )
        if self._target is None:
            return
        audio = voice.pieces(voice.render(reply), *self._target, self.random, self.quirks.odd_audio)
        tail = audio.pop()[0] if audio and self.quirks.audio_in_sentence_end else b""
        await self.emit("TTSSentenceStart")
        for piece, seconds in audio:
            await self.emit("TTSResponse", data=piece)
            await self.clock.sleep(seconds / self.timing.speed)
        await self.emit("TTSSentenceEnd", data=tail)


class AstSimulator(SpeechSimulator[AstSession]):
    """Doubao AST on loopback. A turn's reply is the translation."""

    path = "/api/v4/ast/v2/translate"
    resources = ("volc.service_type.10053",)
    app_header = "X-Api-App-Id"
    idle = 8

    def open(self, socket: ServerConnection) -> AstSession:
        return AstSession(self, socket)
