"""The synthesis stage, on Piper voices."""

import asyncio
import json
import re
from collections.abc import AsyncGenerator, AsyncIterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Self

import onnxruntime  # type: ignore[import-untyped]
from piper import PiperConfig, PiperVoice

from talkover.engines.base import Brief
from talkover.engines.cascade.language import language_code
from talkover.engines.local.store import download, is_cached, loading
from talkover.errors import ConfigError
from talkover.stream.chunk import Chunk, pcm_mime
from talkover.stream.routes import is_script, sort
from talkover.stream.text import Sentences, Speakable

REPO = "rhasspy/piper-voices"
WORKERS = 2
"""Sentences made at once, so that a caller's first clause does not wait for another's long sentence."""

_NAME = re.compile(r"(([a-z]+)_[A-Z]+)-(\w+)-(\w+)")


class Piper:
    """Speaks each text route as a route of PCM, sentence by sentence, at the voice's own rate.

    `voices` are names such as `en_US-ljspeech-medium`, or `.onnx` files. Making it loads them, and blocks.
    """

    def __init__(self, voices: Sequence[str], *, threads: int) -> None:
        self._voices = {
            Path(name).name.removesuffix(".onnx").lower(): _load(name, threads) for name in voices
        }
        self._voice = next(iter(self._voices.values()))
        self._workers = ThreadPoolExecutor(WORKERS, "talkover-piper")

    @property
    def language(self) -> str | None:
        return _language(self._voice)

    def briefed(self, brief: Brief) -> Self:
        """Use the voice that the call names, else the first in its language, else the default."""
        language = language_code(brief.language)
        fluent = (voice for voice in self._voices.values() if _language(voice) == language)
        stage = copy(self)
        stage._voice = self._voices.get((brief.voice or "").lower()) or next(fluent, self._voice)
        return stage

    def close(self) -> None:
        self._workers.shutdown(wait=False, cancel_futures=True)

    async def transform(self, source: AsyncIterable[Chunk]) -> AsyncGenerator[Chunk, None]:
        mime = pcm_mime(self._voice.config.sample_rate)
        routes: dict[str, tuple[Sentences, Speakable]] = {}
        async for chunk, own in sort(source, is_script):
            if not own:
                yield chunk
                continue
            if (route := chunk.stream_id) not in routes:
                routes[route] = Sentences(), Speakable()
                yield Chunk(route, "model", "assistant", bos=True)
            sentences, speakable = routes[route]
            pieces = sentences.feed(chunk.part) if isinstance(chunk.part, str) else []
            for piece in [*pieces, sentences.flush()] if chunk.eos else pieces:
                if not chunk.error and (speech := speakable.clean(piece)):
                    yield Chunk(route, "model", "assistant", await self._synthesize(speech), mime)
            if chunk.eos:
                del routes[route]
                yield Chunk(route, "model", "assistant", eos=True, error=chunk.error)

    async def _synthesize(self, text: str) -> bytes:
        """Cancelling this stops the model at its next operator."""
        options = onnxruntime.RunOptions()
        options.log_severity_level = 4  # being stopped is no error
        session = SimpleNamespace(run=partial(self._voice.session.run, run_options=options))
        try:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(
                self._workers, _speak, replace(self._voice, session=session), text
            )
        finally:
            options.terminate = True


def _speak(voice: PiperVoice, text: str) -> bytes:
    text = text.replace("[[", " ")  # Piper would take what follows for phonemes
    return b"".join(sentence.audio_int16_bytes for sentence in voice.synthesize(text))


def _language(voice: PiperVoice) -> str | None:
    code = language_code(voice.config.espeak_voice)
    return "zh" if code == "cmn" else code


def is_on_disk(name: str) -> bool:
    return Path(name).expanduser().is_file() or all(is_cached(REPO, file) for file in _files(name))


def _files(name: str) -> tuple[str, str]:
    """A voice's settings and its model, in `REPO`."""
    if not (parts := _NAME.fullmatch(name)):
        raise ConfigError(f"voice {name!r} is neither a file nor a Piper name like en_US-ljspeech-medium")
    stem = f"{parts[2]}/{parts[1]}/{parts[3]}/{parts[4]}/{name}"
    return f"{stem}.onnx.json", f"{stem}.onnx"


def _load(name: str, threads: int) -> PiperVoice:
    if (path := Path(name).expanduser()).is_file():
        model, config = path, Path(f"{path}.json")
    else:
        config, model = (download(REPO, file) for file in _files(name))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry(
        "session.intra_op.allow_spinning", "0"
    )  # the other models need the cores
    with loading(name, "a Piper voice with its .onnx.json beside it"):
        session = onnxruntime.InferenceSession(str(model), options, providers=["CPUExecutionProvider"])
        voice = PiperVoice(session, PiperConfig.from_dict(json.loads(config.read_bytes())))
        _speak(voice, "Hello there.")
    return voice
