"""Doubao streaming ASR: one connection is one recognition."""

from typing import Any, Literal

import orjson
from pydantic import Field, Json
from websockets.asyncio.server import ServerConnection

from talkover._core import MediaDecoder
from talkover.engines.doubao.envelope import CLIENT_AUDIO, SERVER_JSON, Frame
from talkover.errors import InputError
from talkover.testing.hearing import Heard, Hearing
from talkover.testing.options import Failure
from talkover.testing.script import Turn
from talkover.testing.session import Event
from talkover.testing.speech.envelope import EnvelopeSession
from talkover.testing.speech.service import Refused, Shape, SpeechSimulator, check, parse, whole_samples

RATE = 16_000
BATCH_MS = 15_000  # of audio between the results of `bigmodel_nostream`


class Audio(Shape):
    format: Literal["pcm", "wav", "mp3", "ogg"]
    codec: Literal["raw", "opus"] = "raw"
    rate: Literal[16_000] = 16_000
    bits: Literal[16] = 16
    channel: Literal[1, 2] = 1
    language: str = ""


class Corpus(Shape):
    boosting_table_id: str = ""
    boosting_table_name: str = ""
    context: Json[dict[str, Any]] | None = None


class Options(Shape):
    model_name: Literal["bigmodel"]
    enable_itn: bool = True
    enable_punc: bool = True
    enable_ddc: bool = False
    enable_nonstream: bool = False
    show_utterances: bool = False
    result_type: Literal["full", "single"] = "full"
    end_window_size: int = Field(default=0, ge=200)
    vad_segment_duration: int = 0
    force_to_speech_time: int = Field(default=0, ge=0)
    corpus: Corpus = Corpus()


class Request(Shape):
    user: dict[str, Any] = Field(default={})
    audio: Audio
    request: Options


class AsrSession(EnvelopeSession):
    """The client's events are `Request` and `LastPacket`, and the simulator's are `Result` and `Error`."""

    def __init__(self, simulator: "AsrSimulator", socket: ServerConnection) -> None:
        super().__init__(simulator, socket)
        self.variant = self.path.rpartition("/")[2]
        self._count = 0  # of the client's frames
        self._numbered = self._has_audio = self._ended = False
        self._sentences: list[Event] = []  # the last may be a guess
        self._told = 0  # finished sentences that a result has carried
        self._changed = False
        self._told_ms = 0

    async def on_frame(self, frame: Frame) -> None:
        self._touch()
        self._count += 1
        self._check_order(frame)
        if self._count == 1:
            await self._start(parse(frame.payload))
            return
        pcm = self._decode(frame)
        self._record({"type": "Audio"}, pcm)
        self._has_audio |= bool(pcm)
        await self._listen(pcm)
        if frame.last:
            self._ended = True
            self._record({"type": "LastPacket"})
            if self.automatic:
                self.spawn(self.finish())
        elif self.automatic and self._is_due():
            await self.report()

    async def on_heard(self, heard: Heard) -> None:
        if heard.stage == "start":
            return
        if self._sentences and not self._sentences[-1]["definite"]:
            self._sentences.pop()
        if heard.text:
            times = {"start_time": heard.start_ms, "end_time": heard.end_ms}
            sentence = {"text": heard.text, **times}
            self._sentences.append({**sentence, "definite": heard.stage == "end", "words": [sentence]})
        self._changed = True
        if heard.stage == "end" and isinstance(failure := self._resolve(heard.turn.reply), Failure):
            await self.fail(failure)

    async def hear(self, heard: str | Turn) -> None:
        await super().hear(heard)
        await self.report()

    async def report(self, *, last: bool = False) -> None:
        """Send what has been recognised."""
        options = self._request.request
        first = max(0, self._told - self.quirks.repeat_definite) if options.result_type == "single" else 0
        sentences = self._sentences[first:]
        result: Event = {"additions": {"log_id": self.log_id}, "text": "".join(s["text"] for s in sentences)}
        if sentences and options.show_utterances:
            result["utterances"] = sentences
        self._told = first + sum(sentence["definite"] for sentence in sentences)
        self._changed, self._told_ms = False, self.hearing.ms
        await self.emit({"audio_info": {"duration": self.hearing.ms}, "result": result}, last=last)

    async def emit(self, body: Event, *, last: bool = False) -> None:
        """Send a result as it is."""
        sequence = -self._count if last else self._count
        await self._send_frame(
            Frame(SERVER_JSON, orjson.dumps(body), sequence=sequence, last=last), "Result", body
        )

    async def finish(self) -> None:
        """Send the last result, and close."""
        await self.clock.sleep(self.timing.closed)
        if not self._has_audio:
            await self.fail(Failure.EMPTY_AUDIO)
            return
        await self._commit()
        await self.report(last=True)
        await self._hang_up()

    def tick(self) -> None:
        if not self._ended:
            super().tick()

    def _check_order(self, frame: Frame) -> None:
        if self._count == 1:
            self._numbered = frame.sequence is not None
        if self._ended:
            raise Refused("a frame came after the last packet", Failure.BAD_EVENT)
        if frame.event is not None or (frame.kind == CLIENT_AUDIO) == (self._count == 1):
            raise Refused("one JSON request comes first, then only audio, with no events", Failure.BAD_EVENT)
        expected = -self._count if frame.last else self._count
        if frame.sequence != (expected if self._numbered else None):
            mismatch = (
                f"autoAssignedSequence ({expected}) mismatch sequence in request ({frame.sequence or 0})"
            )
            raise Refused(mismatch, Failure.BAD_EVENT)

    async def _start(self, body: Event) -> None:
        self._record({"type": "Request", "payload": body})
        self._request = check(Request, body, self.quirks)
        audio, options = self._request.audio, self._request.request
        if (audio.format == "ogg") != (audio.codec == "opus"):
            raise Refused("the codec is opus for ogg, and otherwise raw", Failure.BAD_AUDIO)
        if audio.language and self.variant != "bigmodel_nostream":
            raise Refused("audio.language is only for bigmodel_nostream")
        if options.enable_nonstream and self.variant != "bigmodel_async":
            raise Refused("enable_nonstream is only for bigmodel_async")
        pause = (options.end_window_size or options.vad_segment_duration) / 1000 or self.timing.end_of_turn
        self.hearing = Hearing(self.next_turn, RATE, pause, self.quirks.revise_transcript)
        is_pcm = audio.format == "pcm"
        self._decoder = (
            MediaDecoder.pcm(audio.channel, RATE, RATE) if is_pcm else MediaDecoder.container(RATE)
        )
        self.config, self.ready = body, True
        if not await self._doomed():
            await self.report()

    def _decode(self, frame: Frame) -> bytes:
        if self._request.audio.format == "pcm":
            whole_samples(frame.payload, 2 * self._request.audio.channel)
        try:
            return self._decoder.decode(frame.payload, frame.last)
        except InputError as error:
            raise Refused(str(error), Failure.BAD_AUDIO) from None

    def _is_due(self) -> bool:
        if self.variant == "bigmodel_nostream":
            return self.hearing.ms - self._told_ms > BATCH_MS
        return self._changed or self.variant == "bigmodel"


class AsrSimulator(SpeechSimulator[AsrSession]):
    """Doubao streaming ASR on loopback. A turn's reply counts only if it is a `Failure`."""

    path = "/api/v3/sauc/bigmodel_async"
    other_paths = ("/api/v3/sauc/bigmodel", "/api/v3/sauc/bigmodel_nostream")
    resources = tuple(
        f"volc.{model}.sauc.{billing}"
        for model in ("bigasr", "seedasr")
        for billing in ("duration", "concurrent")
    )
    app_header = "X-Api-App-Key"
    idle = 8

    def open(self, socket: ServerConnection) -> AsrSession:
        return AsrSession(self, socket)
