"""Doubao streaming ASR: audio to transcripts."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, AsyncIterable
from typing import Annotated, Any, Literal, Self
from uuid import uuid4

import orjson
from pydantic import BaseModel, ConfigDict, Field, model_validator

from talkover._core import Dialect
from talkover.engines.doubao.client import Doubao
from talkover.engines.doubao.envelope import CLIENT_AUDIO, CLIENT_JSON, Frame, audio_head
from talkover.engines.doubao.exchange import Exchange
from talkover.errors import ProviderError
from talkover.stream.chunk import TEXT, Chunk
from talkover.stream.media import AudioReader
from talkover.stream.output import Outbox, Output
from talkover.stream.routes import consume, is_speech

BYTES_PER_MS = 32
LEAST_PACKET, PACKET = 100 * BYTES_PER_MS, 200 * BYTES_PER_MS
"""Bytes: the range that the vendor advises."""
LEAD_S = 3.0
"""How far audio may run ahead of `speed`, so that what waited for the connection is no delay."""
IDLE_S = 2.0
"""A route with no audio for once or twice this long has its recognition finished, and its next audio
starts another. The service would fail it after 5 to 8 s."""

_DIALECT = Dialect(framing="envelope", packet_ms=200, paced=False, fills=False, append=(audio_head(), b""))
_LAST_PACKET = Frame(CLIENT_AUDIO, last=True).encode()


class AsrConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    resource_id: str = "volc.seedasr.sauc.duration"
    variant: Literal["bigmodel_async", "bigmodel", "bigmodel_nostream"] = "bigmodel_async"
    """`bigmodel_nostream` is the most accurate, and gives no guesses along the way."""
    language: str | None = None
    """Such as `ja-JP`, for `bigmodel_nostream` only. Unset covers Mandarin, English and several dialects."""
    silence_ms: int = Field(default=800, ge=200)
    """The quiet that ends a sentence."""
    punctuation: bool = True
    written_numbers: bool = True
    drop_fillers: bool = False
    second_pass: bool = False
    """Recognise each finished sentence again, for `bigmodel_async` only."""
    hotwords: tuple[str, ...] = ()
    speed: Annotated[float, Field(ge=1)] = 1
    """Seconds of a recording sent each second. The vendor advises 1, and states no limit."""
    timeout_s: float = Field(default=15, gt=0)

    @model_validator(mode="after")
    def _fits_the_variant(self) -> Self:
        if self.language and self.variant != "bigmodel_nostream":
            raise ValueError('language needs variant = "bigmodel_nostream"')
        if self.second_pass and self.variant != "bigmodel_async":
            raise ValueError('second_pass needs variant = "bigmodel_async"')
        return self


class StreamingAsr:
    """Recognises each audio route, in any type that `AudioDecoder` reads, and passes the rest through.

    Each sentence is a `transcript` route whose `input_id` names the audio route. A text chunk replaces
    the one before, and the one with the EOS is final. Audio with no speech gives one empty transcript.
    """

    def __init__(self, client: Doubao, config: AsrConfig | None = None) -> None:
        self.client = client
        self.config = config or AsrConfig()
        self._request = _request(self.config)

    def transform(self, source: AsyncIterable[Chunk]) -> AsyncGenerator[Chunk, None]:
        """Closing or cancelling the output drops every connection of this call."""

        async def work(outbox: Outbox) -> None:
            await consume(source, outbox, is_speech, lambda first, tasks: _Route(self, first, outbox, tasks))

        return Output(work)


def _request(config: AsrConfig) -> bytes:
    audio: dict[str, Any] = {"format": "pcm", "codec": "raw", "rate": 16_000, "bits": 16, "channel": 1}
    options: dict[str, Any] = {
        "model_name": "bigmodel",
        "show_utterances": True,
        "result_type": "single",
        "end_window_size": config.silence_ms,
        "enable_punc": config.punctuation,
        "enable_itn": config.written_numbers,
        "enable_ddc": config.drop_fillers,
    }
    if config.language:
        audio["language"] = config.language
    if config.second_pass:
        options["enable_nonstream"] = True
    if config.hotwords:
        hotwords = {"hotwords": [{"word": word} for word in config.hotwords]}
        options["corpus"] = {"context": orjson.dumps(hotwords).decode()}
    body = {"user": {"uid": "talkover"}, "audio": audio, "request": options}
    return Frame(CLIENT_JSON, orjson.dumps(body)).encode()


class _Route:
    """One route of audio, over as many connections as its gaps call for."""

    def __init__(self, asr: StreamingAsr, first: Chunk, outbox: Outbox, tasks: asyncio.TaskGroup) -> None:
        self._asr = asr
        self._tasks = tasks
        self._reader = AudioReader()
        self._sentences = _Sentences(first.stream_id, outbox)
        self._exchange: Exchange | None = None
        self._idle: asyncio.TimerHandle | None = None
        self._idle_at = 0.0
        self._finishing = self._feeding = False
        self._held = b""
        self._sent = 0
        self._due = 0.0
        self._byte_s = 1 / (1000 * BYTES_PER_MS * asr.config.speed)

    async def feed(self, chunk: Chunk) -> None:
        if chunk.error:
            if self._exchange:
                self._exchange.close()
            self._sentences.end(chunk.error)
            return
        self._feeding = True
        pcm = self._held + (self._reader.as_is(chunk) or await self._reader.feed(chunk))
        # A pause or an end is not kept waiting for a fuller packet.
        if pcm and (len(pcm) >= LEAST_PACKET or chunk.eos or chunk.part is None):
            self._held = b""
            exchange = self._exchange if self._exchange and not self._finishing else await self._connect()
            for start in range(0, len(pcm), PACKET):
                packet, now = pcm[start : start + PACKET], time.monotonic()
                self._due = (self._due if self._due > now else now) + len(packet) * self._byte_s
                if self._due > now + LEAD_S:
                    await asyncio.sleep(self._due - now - LEAD_S)
                self._sent += len(packet)
                if not exchange.line.offer(packet):
                    await exchange.patiently(exchange.line.upload(packet))
            if time.monotonic() + IDLE_S > self._idle_at:
                self._watch(exchange)
        else:
            self._held = pcm
        self._feeding = False
        if chunk.eos:
            if self._exchange:
                self._finish(self._exchange)
                await self._exchange.closed()
            self._sentences.end()

    async def _connect(self) -> Exchange:
        if self._exchange:
            await self._exchange.closed()
        asr, config = self._asr, self._asr.config
        self._sentences.restart(self._sent // BYTES_PER_MS)
        self._exchange = exchange = Exchange(self._tasks, config.timeout_s, self._on_frame)
        self._finishing, self._idle_at = False, 0.0
        await exchange.open(asr.client, "asr", config.resource_id, _DIALECT, config.variant)
        exchange.line.tell(asr._request)
        exchange.line.start_uplink()
        exchange.line.when_over(self._unwatch)
        return exchange

    def _watch(self, exchange: Exchange) -> None:
        """Audio puts the timer off before it is due, so a live microphone never wakes the loop for it."""
        self._unwatch()
        self._idle_at = time.monotonic() + 2 * IDLE_S
        self._idle = asyncio.get_running_loop().call_later(2 * IDLE_S, self._on_idle, exchange)

    def _unwatch(self) -> None:
        self._idle_at = math.inf
        if self._idle:
            self._idle.cancel()

    def _on_idle(self, exchange: Exchange) -> None:
        if self._feeding:
            self._watch(exchange)
        else:
            self._finish(exchange)

    def _finish(self, exchange: Exchange) -> None:
        if not self._finishing:
            self._finishing = True
            exchange.line.tell_after_audio(_LAST_PACKET)

    def _on_frame(self, frame: Frame) -> None:
        try:
            for sentence in (frame.body().get("result") or {}).get("utterances") or ():
                span = int(sentence.get("start_time", 0)), int(sentence.get("end_time", 0))
                self._sentences.hear(sentence.get("text", "").strip(), span, sentence.get("definite", False))
        except (AttributeError, TypeError, ValueError):
            raise ProviderError("Doubao sent a result of an unknown shape", retryable=True) from None
        if frame.last and self._exchange:
            if not self._finishing:
                raise ProviderError("Doubao ended the recognition before its audio", retryable=True)
            self._sentences.settle()
            self._exchange.close()


class _Sentences:
    """Turns the service's guesses into transcript routes."""

    def __init__(self, input_id: str, outbox: Outbox) -> None:
        self._input_id = input_id
        self._outbox = outbox
        self._route: str | None = None
        self._guess, self._span = "", (0, 0)
        self._offset_ms = 0
        self._settled = (-1, -1)
        self._any = False

    def restart(self, offset_ms: int) -> None:
        """A new connection counts time from zero."""
        self._offset_ms, self._settled = offset_ms, (-1, -1)

    def hear(self, text: str, span: tuple[int, int], definite: bool) -> None:
        if definite and span <= self._settled:
            return  # a finished sentence may come again
        changed, self._guess = text != self._guess, text
        self._span = span[0] + self._offset_ms, span[1] + self._offset_ms
        if definite:
            self._settled = span
            self.settle()
        elif changed:
            self._put()

    def settle(self, error: str | None = None) -> None:
        if self._route or self._guess:
            self._put(eos=True, error=error)
            self._route, self._guess = None, ""

    def end(self, error: str | None = None) -> None:
        self.settle(error)
        if not self._any:
            self._put(eos=True, error=error)

    def _put(self, eos: bool = False, error: str | None = None) -> None:
        bos, self._any = self._route is None, True
        self._route = self._route or uuid4().hex
        chunk = Chunk(self._route, "user", "transcript", self._guess, TEXT, bos, eos, error)
        chunk.input_id, chunk.span_ms = self._input_id, self._span
        self._outbox.put(chunk)
