"""What the two TTS adapters share: their settings, and the way from a text route to an audio route."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable
from copy import copy
from typing import Any, Literal, Self
from uuid import uuid4

import orjson
from pydantic import BaseModel, ConfigDict, Field

from talkover.engines.base import Brief
from talkover.engines.doubao.client import Doubao
from talkover.engines.doubao.tts.pool import Pool
from talkover.engines.doubao.tts.transports import Posts, Socket
from talkover.errors import ConfigError
from talkover.stream.chunk import Chunk, pcm_mime
from talkover.stream.media import AudioEncoder
from talkover.stream.output import Outbox, Output
from talkover.stream.routes import consume, is_script
from talkover.stream.text import Sentences, Speakable


class TtsConfig(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    resource_id: str
    transport: Literal["websocket", "http"] = "websocket"
    """Some non-Chinese voices speak only over HTTP, where each sentence is a request of its own."""
    format: Literal["pcm", "opus", "ogg"] = "pcm"
    sample_rate: Literal[8000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000] = 24_000
    speech_rate: int = Field(default=0, ge=-50, le=100)
    """From half to double the usual."""
    loudness_rate: int = Field(default=0, ge=-50, le=100)
    pitch: int = Field(default=0, ge=-12, le=12)
    language: Literal["zh-cn", "en", "ja", "es-mx", "id", "pt-br", "ko"] | None = None
    style: str | None = None
    """An instruction on how to speak, in plain words."""
    timeout_s: float = Field(default=15, gt=0)
    idle_s: float = Field(default=30, ge=0, allow_inf_nan=False)
    """How long a connection is kept for the next route. The service's own limit is unpublished."""

    def params(self) -> dict[str, Any]:
        """The request's `req_params`, less the speaker and the text."""
        audio = self.model_dump(include={"sample_rate", "speech_rate", "loudness_rate"})
        params: dict[str, Any] = {"audio_params": {"format": "pcm", **audio}}
        additions = {
            "explicit_language": self.language,
            "context_texts": self.style and [self.style],
            "post_process": self.pitch and {"pitch": self.pitch},
        }
        if chosen := {key: value for key, value in additions.items() if value}:
            params["additions"] = orjson.dumps(chosen).decode()
        return params


class Tts:
    """Speaks each text route as an `assistant` route of audio, and passes the rest through.

    Text may come in any pieces. Markdown and emoji are not read out. An EOS with an error, such as
    `interrupted`, stops the speech and ends its route with the same error.
    """

    def __init__(self, client: Doubao, speaker: str, config: TtsConfig) -> None:
        if not speaker.strip():
            raise ConfigError("Doubao TTS needs a speaker")
        self.client = client
        self.speaker = speaker
        self.config = config
        self._params = config.params()
        self._pool: Pool | None = None

    def briefed(self, brief: Brief) -> Self:
        """In a cascade, use the voice that the call names."""
        stage = copy(self)
        stage.speaker = brief.voice or self.speaker
        return stage

    def pooled(self) -> Self:
        """A copy whose calls, on one event loop, take over each other's idle connections until `aclose`."""
        stage = copy(self)
        stage._pool = self._new_pool()
        return stage

    async def aclose(self) -> None:
        """Close what a `pooled` adapter has kept."""
        pool, self._pool = self._pool, None
        if pool:
            await pool.aclose()

    def transform(self, source: AsyncIterable[Chunk]) -> AsyncGenerator[Chunk, None]:
        """Closing or cancelling the output drops every connection that this call is using."""
        config, params, shared = self.config, self._params | {"speaker": self.speaker}, self._pool
        pool = shared or self._new_pool()

        async def work(outbox: Outbox) -> None:
            def begin(first: Chunk, tasks: asyncio.TaskGroup) -> _Route:
                speech = _Speech(config, first.stream_id, outbox)
                if config.transport == "http":
                    return _Route(Posts(pool, params, speech.add), speech)
                return _Route(Socket(pool, params, tasks, speech.add), speech)

            try:
                await consume(source, outbox, is_script, begin)
            finally:
                if not shared:
                    await pool.aclose()

        return Output(work)

    def _new_pool(self) -> Pool:
        return Pool(self.client, self.config.resource_id, self.config.timeout_s, self.config.idle_s)


class _Speech:
    """One route of audio on its way out."""

    def __init__(self, config: TtsConfig, input_id: str, outbox: Outbox) -> None:
        self._mime = pcm_mime(config.sample_rate) if config.format == "pcm" else f"audio/{config.format}"
        self._encoder = AudioEncoder(self._mime, config.sample_rate)
        self._route = uuid4().hex
        self._input_id = input_id
        self._outbox = outbox
        outbox.put(Chunk(self._route, "model", "assistant", bos=True, input_id=input_id))

    def add(self, pcm: bytes, last: bool = False) -> None:
        for part in self._encoder.encode(pcm, last=last):
            self._outbox.put(
                Chunk(self._route, "model", "assistant", part, self._mime, input_id=self._input_id)
            )

    def end(self, error: str | None = None) -> None:
        if not error:
            self.add(b"", last=True)
        self._outbox.put(
            Chunk(self._route, "model", "assistant", eos=True, error=error, input_id=self._input_id)
        )


class _Route:
    """One route of text."""

    def __init__(self, transport: Socket | Posts, speech: _Speech) -> None:
        self._transport = transport
        self._speech = speech
        self._sentences, self._speakable = Sentences(), Speakable()

    async def feed(self, chunk: Chunk) -> None:
        if chunk.error:
            self._transport.cancel()
            self._speech.end(chunk.error)
            return
        pieces = self._sentences.feed(chunk.part) if isinstance(chunk.part, str) else []
        if chunk.eos:
            pieces.append(self._sentences.flush())
        elif chunk.part:
            await self._transport.prepare()  # while the rest of the first sentence is being written
        for piece in pieces:
            if speech := self._speakable.clean(piece):
                await self._transport.say(speech + ("\n" if piece.endswith("\n") else " "))
        if chunk.eos:
            await self._transport.finish()
            self._speech.end()
