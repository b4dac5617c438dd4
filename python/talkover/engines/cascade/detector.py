"""The voice detection stage: a microphone in, a route for each utterance out."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable
from dataclasses import dataclass, replace
from functools import partial

from talkover._core import VoiceDetector
from talkover.engines.base import Brief
from talkover.engines.cascade.audio import BYTES_PER_MS, MIME
from talkover.engines.cascade.flow import Emit, emitted, route_id
from talkover.stream.chunk import Chunk
from talkover.stream.media import AudioReader
from talkover.stream.routes import is_speech, sort

STALL = 1.0
"""Seconds without any audio that end an utterance. Longer than a network's usual hiccup."""
ONSET_MS = 1000
"""How long after speech began the detector may take to say so."""
TAIL_MS = 200
"""Audio kept after the end of speech, for a soft last consonant."""
MARKED_PRE_ROLL_MS = 3000
"""Someone who holds a button means all of it, so only a long silence is left out."""


@dataclass(frozen=True, slots=True)
class Detector:
    """Gives out every sample of an utterance once, as 16 kHz PCM.

    After `pause_ms` of quiet it marks a pause with an empty chunk and holds the audio back, so that later
    stages can start on what they have. A `pause_ms` of `silence_ms` or more turns that off.
    """

    silence_ms: int = 600
    pause_ms: int = 200
    pre_roll_ms: int = 400

    def briefed(self, brief: Brief) -> "Detector":
        return replace(self, pre_roll_ms=MARKED_PRE_ROLL_MS) if brief.turns else self

    def transform(self, source: AsyncIterable[Chunk]) -> AsyncGenerator[Chunk, None]:
        return emitted(partial(self._run, source))

    async def cut(self, source: AsyncIterable[bytes]) -> AsyncGenerator[Chunk, None]:
        """For a recording of 16 kHz PCM: it reads only as fast as it is read, and no delay ends speech."""
        chunks: list[Chunk] = []
        cutter = _Cutter(self, chunks.append, stall=None)
        async for pcm in source:
            cutter.feed(pcm)
            while chunks:
                yield chunks.pop(0)
        cutter.finish()
        for chunk in chunks:
            yield chunk

    async def _run(self, source: AsyncIterable[Chunk], emit: Emit) -> None:
        reader, cutter = AudioReader(), _Cutter(self, emit, STALL)
        try:
            async for chunk, own in sort(source, is_speech):
                if not own:
                    emit(chunk)
                    continue
                cutter.feed(await reader.feed(chunk))
                if chunk.eos:
                    cutter.finish()
        finally:
            cutter.finish()


class _Cutter:
    """Cuts one microphone into utterances. Positions count bytes from its start."""

    def __init__(self, settings: Detector, emit: Emit, stall: float | None) -> None:
        self._settings = settings
        self._stall_s = stall
        self._emit = emit
        self._vad = VoiceDetector(settings.silence_ms)
        self._held = bytearray()
        self._held_at = self._began_at = 0
        self._route: str | None = None
        self._paused = False
        self._stall: asyncio.TimerHandle | None = None

    def feed(self, pcm: bytes) -> None:
        if not pcm:
            return
        if self._stall:
            self._stall.cancel()
        self._held += pcm
        now = self._held_at + len(self._held)
        pre_roll = self._settings.pre_roll_ms * BYTES_PER_MS
        for speaking, sample in self._vad.feed(pcm):
            if speaking:
                self._take(2 * sample - pre_roll)
                self._route, self._paused, self._began_at = route_id(), False, 2 * sample
                self._emit(Chunk(self._route, "user", bos=True))
            else:
                self._end(2 * sample)
        if self._route is None:
            self._take(now - pre_roll - ONSET_MS * BYTES_PER_MS)
            return
        quiet_ms = self._vad.quiet_ms
        pausing = quiet_ms >= self._settings.pause_ms
        if not pausing or self._owes(now - quiet_ms * BYTES_PER_MS):
            self._emit(Chunk(self._route, "user", part=self._take(now), mime=MIME))
            if pausing:
                self._emit(Chunk(self._route, "user"))
        self._paused = pausing
        if self._stall_s:
            self._stall = asyncio.get_running_loop().call_later(self._stall_s, self.finish)

    def finish(self) -> None:
        """End the utterance, if there is one: no more of it will come."""
        if self._stall:
            self._stall.cancel()
        if self._route:
            self._end(self._held_at + len(self._held) - self._vad.quiet_ms * BYTES_PER_MS)
            self._vad.reset()

    def _end(self, speech_end: int) -> None:
        assert self._route
        if self._owes(speech_end) and (pcm := self._take(speech_end + TAIL_MS * BYTES_PER_MS)):
            self._emit(Chunk(self._route, "user", part=pcm, mime=MIME))
        span = self._began_at // BYTES_PER_MS, speech_end // BYTES_PER_MS
        self._emit(Chunk(self._route, "user", eos=True, span_ms=span))
        self._route = None

    def _owes(self, speech_end: int) -> bool:
        """Whether what is held is more than the quiet of a pause that has been marked."""
        return not self._paused or speech_end > self._held_at

    def _take(self, until: int) -> bytes:
        pcm = bytes(self._held[: max(until - self._held_at, 0)])
        del self._held[: len(pcm)]
        self._held_at += len(pcm)
        return pcm
