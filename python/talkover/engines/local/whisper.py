"""The recognition stage, on Whisper."""

import asyncio
import re
import threading
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from functools import partial
from pathlib import Path
from typing import Self

import ctranslate2
import numpy as np
from tokenizers import Tokenizer

from talkover.engines.base import Brief
from talkover.engines.cascade.audio import RATE
from talkover.engines.cascade.flow import Emit, emitted, stop
from talkover.engines.cascade.language import AUTO, language_code
from talkover.engines.local.convert import convert_whisper
from talkover.engines.local.mel import log_mel
from talkover.engines.local.store import converted, loading
from talkover.errors import ConfigError
from talkover.stream.chunk import TEXT, Chunk
from talkover.stream.media import AudioReader
from talkover.stream.routes import is_speech, sort

WINDOW = 30
"""Seconds that Whisper hears at once."""
SHORT_WINDOW = 15
"""Seconds that short speech is padded to: a third of the time. With less, Whisper repeats itself."""
SHORT_SPEECH = 12
"""Seconds of speech that still leave the short window enough silence to end on."""
CUT_BETWEEN = (20, 28)
"""Seconds. Speech that outgrows a window is cut at its quietest moment in this span."""
TOKENS_PER_SECOND = 12
"""More than anyone says. It ends a decoder that is stuck in a loop."""
NO_SPEECH = 0.6
"""Whisper's own estimate that there was no speech, above which its words are made up."""

BACKCHANNELS = {"<|en|>": " Mm-hmm. Okay. Wait. Uh-huh. Stop. Yeah. Hmm.", "<|zh|>": "嗯。等一下。嗯嗯。哦。"}
"""What Whisper is told came before speech over a reply. Without that it makes words of a hum."""
NOD_SECONDS = 1.4
"""The most audio that a back-channel makes: 0.8 s, and what the detector adds at both ends."""
DOUBTFUL = -0.85
"""The mean log probability under which English words, that short and over a reply, are a misheard hum."""

_HALT = re.compile(r"\b(?:stop|wait)\b", re.IGNORECASE)
"""Believed however doubtful: missing one of these is worse than stopping for a hum."""
_SECOND = 2 * RATE  # bytes


class Whisper:
    """Gives a transcript route for each route of audio, however long. Making it loads it, and blocks.

    An empty chunk marks a pause, and is answered with the text so far unless more audio comes first.
    """

    def __init__(self, model: str, *, language: str | None = None, threads: int) -> None:
        with loading(model, "a Whisper repository or a CTranslate2 folder with a tokenizer.json"):
            path = Path(model).expanduser()
            folder = path if path.exists() else converted(model, convert_whisper)
            self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self._model = ctranslate2.models.Whisper(str(folder), compute_type="int8", intra_threads=threads)
            self._language = self._known(language or AUTO)
            self._overlapping = False
            if self._language is None:
                raise ConfigError(f"Whisper knows no language {language!r}: set language to a code, or auto")
            self._transcribe(bytes(_SECOND), threading.Event())
        self._worker = ThreadPoolExecutor(1, "talkover-whisper")

    def briefed(self, brief: Brief) -> Self:
        stage = copy(self)
        stage._language = self._known(brief.language) or self._language
        stage._overlapping = brief.overlapping
        return stage

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def transform(self, source: AsyncIterable[Chunk]) -> AsyncGenerator[Chunk, None]:
        return emitted(partial(self._run, source))

    async def _run(self, source: AsyncIterable[Chunk], emit: Emit) -> None:
        routes: dict[str, _Transcript] = {}
        try:
            async for chunk, own in sort(source, is_speech):
                if not own:
                    emit(chunk)
                    continue
                if chunk.stream_id not in routes:
                    routes[chunk.stream_id] = _Transcript(chunk.stream_id, self._recognize, emit)
                await routes[chunk.stream_id].feed(chunk)
                if chunk.eos:
                    del routes[chunk.stream_id]
        finally:
            await stop(route.guess for route in routes.values() if route.guess)

    async def _recognize(self, pcm: bytes) -> str:
        """Cancelling this skips whichever of the model's two passes has not begun."""
        unwanted = threading.Event()
        try:
            return await asyncio.get_running_loop().run_in_executor(
                self._worker, self._transcribe, pcm, unwanted
            )
        finally:
            unwanted.set()

    def _known(self, hint: str | None) -> str | None:
        code = language_code(hint)
        return code if code == AUTO or self._tokenizer.token_to_id(f"<|{code}|>") else None

    def _transcribe(self, pcm: bytes, unwanted: threading.Event) -> str:
        if not pcm:
            return ""
        seconds = len(pcm) / _SECOND
        features = log_mel(pcm, self._model.n_mels, SHORT_WINDOW if seconds <= SHORT_SPEECH else WINDOW)
        encoded = self._model.encode(ctranslate2.StorageView.from_array(features))
        if unwanted.is_set():
            return ""
        task, context, language = [], [], "<|en|>"
        if self._model.is_multilingual:
            auto = self._language == AUTO
            language = self._model.detect_language(encoded)[0][0][0] if auto else f"<|{self._language}|>"
            task = [language, "<|transcribe|>"]
        if self._overlapping and (hint := BACKCHANNELS.get(language)):
            context = ["<|startofprev|>", *self._tokenizer.encode(hint, add_special_tokens=False).tokens]
        (result,) = self._model.generate(
            encoded,
            [[*context, "<|startoftranscript|>", *task, "<|notimestamps|>"]],
            beam_size=1,
            # CTranslate2 writes at most half of `max_length`.
            max_length=min(len(context) + 2 * int(TOKENS_PER_SECOND * (seconds + 1)), 448),
            return_no_speech_prob=True,
            return_scores=True,
        )
        text: str = self._tokenizer.decode(result.sequences_ids[0])
        may_be_hum = self._overlapping and language == "<|en|>" and seconds <= NOD_SECONDS
        if may_be_hum and result.scores[0] < DOUBTFUL and not _HALT.search(text):
            return ""
        return "" if result.no_speech_prob > NO_SPEECH else text


class _Transcript:
    """One route's audio, of which only the last window is kept."""

    def __init__(self, route: str, recognize: Callable[[bytes], Awaitable[str]], emit: Emit) -> None:
        self._route = route
        self._recognize = recognize
        self._emit = emit
        self._reader = AudioReader()
        self._pcm = bytearray()
        self._settled = ""
        self.guess: asyncio.Task[str] | None = None
        """The text up to the latest pause, if no audio has come since."""
        emit(Chunk(route, "user", "transcript", bos=True))

    async def feed(self, chunk: Chunk) -> None:
        if pcm := await self._reader.feed(chunk):
            self._pcm += pcm
            if self.guess:
                await stop([self.guess])
                self.guess = None
        while len(self._pcm) > WINDOW * _SECOND:
            cut = _quietest(self._pcm)
            self._settled += await self._recognize(bytes(self._pcm[:cut]))
            del self._pcm[:cut]
            self._publish(self._settled)
        if chunk.eos:
            text = (await (self.guess or self._text())).strip()
            self._emit(Chunk(self._route, "user", "transcript", text, TEXT, eos=True, span_ms=chunk.span_ms))
        elif chunk.part is None and not chunk.bos and self.guess is None:
            self.guess = asyncio.create_task(self._guess())

    async def _text(self) -> str:
        return self._settled + await self._recognize(bytes(self._pcm))

    async def _guess(self) -> str:
        self._publish(text := await self._text())
        return text

    def _publish(self, text: str) -> None:
        self._emit(Chunk(self._route, "user", "transcript", text.strip(), TEXT))


def _quietest(pcm: bytearray) -> int:
    """The offset of the middle of the quietest tenth of a second in `CUT_BETWEEN`."""
    start, end = (seconds * _SECOND for seconds in CUT_BETWEEN)
    tenths = np.frombuffer(pcm[start:end], "<i2").astype(np.float32).reshape(-1, RATE // 10)
    return start + int(tenths.var(axis=1).argmin()) * _SECOND // 10 + _SECOND // 20
