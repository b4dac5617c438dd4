"""Doubao TTS, Seed V2 and ICL V2 alike: the resource id and the speaker tell them apart."""

import asyncio
import base64
import re
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Annotated, Any, Literal, Unpack

import orjson
from pydantic import Field, Json
from websockets.asyncio.server import ServerConnection
from websockets.datastructures import Headers

from talkover.testing import voice
from talkover.testing.hearing import Heard
from talkover.testing.options import Failure
from talkover.testing.script import Reply
from talkover.testing.scripted import Scripting
from talkover.testing.session import Event, Fault
from talkover.testing.speech.envelope import EventSession
from talkover.testing.speech.posts import Post, PostConnection
from talkover.testing.speech.service import (
    SUCCESS,
    Refused,
    Shape,
    SpeechQuirks,
    SpeechSimulator,
    check,
    header,
    parse,
)

HTTP_PATH = "/api/v3/tts/unidirectional"
MAX_TEXT = 3000  # bytes in one request: the limit is unpublished, and one client splits here
HTTP_ONLY = ("en_male_ryan_uranus_bigtts",)  # one of a few dozen
FIRST_VOICES = r".*_(moon|mars)_bigtts"
FAMILIES = {
    "seed-tts-2.0": r".*_uranus_bigtts|saturn_.*",
    "seed-icl-2.0": r"S_.*|saturn_.*",
    **dict.fromkeys(("seed-icl-1.0", "seed-icl-1.0-concurr"), r"S_.*"),
    **dict.fromkeys(("seed-tts-1.0", "seed-tts-1.0-concurr"), FIRST_VOICES),
    **dict.fromkeys(("volc.service_type.10029", "volc.service_type.10048"), FIRST_VOICES),
}
SENTENCE_END = re.compile(r"(?<=[.!?。！？\n])(?![.!?。！？\n])")
READABLE = re.compile(r"[^\W_]")

Rate = Annotated[int, Field(ge=-50, le=100)]


class AudioParams(Shape):
    format: Literal["mp3", "ogg_opus", "pcm", "wav"] = "mp3"
    sample_rate: Literal[8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000] = 24_000
    bit_rate: int = 0
    speech_rate: Rate = 0
    loudness_rate: Rate = 0
    emotion: str = ""
    emotion_scale: float = Field(default=4, ge=1, le=5)
    enable_subtitle: bool = False


class Params(Shape):
    speaker: str = ""
    text: str = ""
    model: Literal["seed-tts-2.0-standard", "seed-tts-2.0-expressive"] | None = None
    audio_params: AudioParams = AudioParams()
    additions: Json[dict[str, Any]] | None = None


class Request(Shape):
    user: dict[str, Any] = Field(default={})
    event: int = 0
    namespace: Literal["BidirectionalTTS"] = "BidirectionalTTS"
    req_params: Params


@dataclass
class Synthesis:
    """A WebSocket session or an HTTP request."""

    transport: Literal["websocket", "http"]
    headers: Headers
    params: Event  # `req_params`, as it came
    text: str = ""
    sentences: list[str] = field(default_factory=list)  # those begun so far


def _usage(synthesis: Synthesis) -> Event:
    asked = header(synthesis.headers, "X-Control-Require-Usage-Tokens-Return")
    return {"usage": {"text_words": len(synthesis.text)}} if asked else {}


def _subtitle(sentence: str, seconds: float) -> Event:
    return {
        "text": sentence,
        "words": [{"word": sentence, "startTime": 0, "endTime": seconds, "confidence": 1}],
    }


def _check_text(text: str) -> None:
    if len(text.encode()) > MAX_TEXT:
        raise Refused(f"over {MAX_TEXT} bytes in one request", Failure.TEXT_LIMIT)


class TtsSession(EventSession):
    """A connection to the bidirectional endpoint."""

    events_taken = ("TaskRequest", "CancelSession", "FinishSession")
    timeout = Failure.SEND_TIMEOUT
    synthesis: Synthesis  # the latest

    def __init__(self, simulator: "TtsSimulator", socket: ServerConnection) -> None:
        super().__init__(simulator, socket)
        self._tts = simulator

    async def on_heard(self, heard: Heard) -> None:
        raise TypeError("a TTS session hears nothing")

    def on_start(self, body: Event) -> Event:
        self._params, self.synthesis = self._tts.begin("websocket", self.headers, body)
        if self._params.text:
            raise Refused("StartSession takes no text")
        self._rest = ""  # of an unfinished sentence
        self._sentences: asyncio.Queue[str | None] = asyncio.Queue()
        self._begun = False
        return {}

    async def on_event(self, name: str, body: Event) -> None:
        self._touch()
        if name == "CancelSession":
            self.state = "finishing"
            self.spawn(self._cancel())
            return
        if name == "FinishSession":
            if self.synthesis.text and not READABLE.search(self.synthesis.text):
                raise Refused("nothing to pronounce", Failure.UNREADABLE)
            self.state = "finishing"
            self._sentences.put_nowait(self._rest)
            self._sentences.put_nowait(None)
        else:
            text = check(Request, body, self.quirks).req_params.text
            _check_text(text)
            self.synthesis.text += text
            *finished, self._rest = SENTENCE_END.split(self._rest + text)
            for sentence in finished:
                self._sentences.put_nowait(sentence)
        if not self._begun:
            self._begun = True
            self._speak(self._synthesize())

    def tick(self) -> None:
        if self.state != "finishing":
            super().tick()

    def _failure(self, code: int, message: str) -> Event:
        return {"status_code": code, "message": message}

    async def _cancel(self) -> None:
        """Audio that was on its way still comes."""
        await self.clock.sleep(self.timing.closed)
        self._hush()
        await self._become("connected", "SessionCanceled", self._failure(SUCCESS, "ok"), 0)

    async def _synthesize(self) -> None:
        await self.clock.sleep(self.timing.speech_text)
        while (sentence := await self._sentences.get()) is not None:
            if not self.automatic or not READABLE.search(sentence):
                continue
            audio = self._tts.speak(self.synthesis, self._params, sentence)
            if isinstance(audio, Failure):
                await self.fail(audio)
                return
            about = orjson.dumps({"res_params": {"text": sentence}})
            await self.emit("TTSSentenceStart", about[:-2] if self.quirks.bad_sentence_json else about)
            for piece, seconds in audio:
                await self.send_audio(piece)
                await self.clock.sleep(seconds / self.timing.speed)
            await self.emit("TTSSentenceEnd", about[:-2] if self.quirks.bad_sentence_json else about)
            if self._params.audio_params.enable_subtitle:
                await self.emit("TTSSubtitle", _subtitle(sentence, sum(seconds for _, seconds in audio)))
        if self.quirks.tts_ended:
            await self.emit("TTSEnded")
        done = self._failure(SUCCESS, "ok") | _usage(self.synthesis)
        await self._become("connected", "SessionFinished", done, self.timing.closed)


class TtsSimulator(SpeechSimulator[TtsSession]):
    """Doubao TTS on loopback: the bidirectional WebSocket at `url`, and HTTP at `http_url` on the same port.

    `voice` is given each sentence. A `Reply` supplies its audio or its length.
    """

    path = "/api/v3/tts/bidirection"
    resources = FAMILIES.keys()
    app_header = "X-Api-App-Key"
    idle = 60

    def __init__(
        self,
        voice: Callable[[str], Reply | Failure] = Reply,
        *,
        quirks: SpeechQuirks | None = None,
        idle: float | None = None,
        **options: Unpack[Scripting],
    ) -> None:
        super().__init__(quirks=quirks, idle=idle, **options)
        self.voice = voice
        self.syntheses: list[Synthesis] = []
        self._posting: set[PostConnection] = set()

    @property
    def http_url(self) -> str:
        return "http" + self.url.removeprefix("ws").removesuffix(self.path) + HTTP_PATH

    def open(self, socket: ServerConnection) -> TtsSession:
        return TtsSession(self, socket)

    def begin(
        self, transport: Literal["websocket", "http"], headers: Headers, body: Event
    ) -> tuple[Params, Synthesis]:
        params, resource = check(Request, body, self.quirks).req_params, header(headers, "X-Api-Resource-Id")
        if not params.speaker:
            raise Refused("req_params.speaker", Failure.NO_SPEAKER)
        if not re.fullmatch(FAMILIES[resource], params.speaker):
            raise Refused(f"{params.speaker} with {resource}", Failure.WRONG_FAMILY)
        if params.model and resource != "seed-icl-2.0":
            raise Refused("req_params.model is only for seed-icl-2.0")
        if transport == "websocket" and params.speaker in HTTP_ONLY:
            raise Refused(f"{params.speaker} speaks only over HTTP")
        synthesis = Synthesis(transport, headers, body["req_params"], params.text)
        if self.record:
            self.syntheses.append(synthesis)
        return params, synthesis

    def speak(self, synthesis: Synthesis, params: Params, text: str) -> list[tuple[bytes, float]] | Failure:
        """The audio messages for `text`: a file of its own, unless the format is PCM."""
        synthesis.sentences.append(text)
        if isinstance(reply := self.voice(text), Failure):
            return reply
        audio = params.audio_params
        return voice.pieces(
            voice.render(reply), audio.format, audio.sample_rate, self.random, self.quirks.odd_audio
        )

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        for connection in self._posting:
            connection.transport.abort()
        await super().__aexit__(kind, error, traceback)

    def _connection(self, *args: Any, **options: Any) -> PostConnection:
        return PostConnection(self._answer_post, self._posting, self.crash, *args, **options)

    async def _answer_post(self, post: Post) -> None:
        named = Headers((k, v) for k, v in post.headers.raw_items() if k.lower() != self.app_header.lower())
        named[self.app_header] = header(post.headers, "X-Api-App-Id")  # where HTTP names the app
        refusal = self._refusal(named) if post.path == HTTP_PATH else HTTPStatus.NOT_FOUND
        log_id = self._log(post.headers, refusal or HTTPStatus.OK)
        post.start(refusal or HTTPStatus.OK, {self.log_id_header: log_id})
        if refusal == HTTPStatus.UNAUTHORIZED:
            code, message = Failure.BAD_CREDENTIALS.value
            await post.write(orjson.dumps({"header": {"reqid": log_id, "code": code, "message": message}}))
        elif refusal:
            await post.write(self.explain(refusal, post.headers).encode())
        else:
            try:
                async for line in self._lines(post):
                    data = orjson.dumps(line) + b"\n"
                    await post.write(data[: len(data) // 2])  # lines do not line up with chunks
                    await post.write(data[len(data) // 2 :])
            except Refused as refused:
                self.report(Fault("refused", str(refused), log_id))
                await post.write(orjson.dumps({"code": refused.code, "message": str(refused)}) + b"\n")

    async def _lines(self, post: Post) -> AsyncIterator[Event]:
        if not header(post.headers, "Content-Type").startswith("application/json"):
            raise Refused("the Content-Type is not application/json")
        params, synthesis = self.begin("http", post.headers, parse(post.body))
        _check_text(params.text)
        if not READABLE.search(params.text):
            raise Refused("nothing to pronounce", Failure.UNREADABLE)
        await self.clock.sleep(self.timing.speech_text)
        doom, by = self.failures.popleft() if self.failures else (None, None)
        audio = doom if doom and by not in ("drop", "finish") else self.speak(synthesis, params, params.text)
        if isinstance(audio, Failure):
            doom, audio = audio, []
        for piece, seconds in audio:
            yield {"code": 0, "message": "", "data": base64.b64encode(piece).decode()}
            await self.clock.sleep(seconds / self.timing.speed)
        if doom is None:
            yield {"code": 0, "message": "", "data": None, "sentence": {"text": params.text, "words": []}}
            yield {"code": SUCCESS, "message": "ok", "data": None, **_usage(synthesis)}
        elif by != "drop":
            yield {"code": doom.value[0], "message": doom.value[1], "data": None}
