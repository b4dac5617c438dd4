"""What `transcribe`, `say` and `translate` share: their ends of the pipes, and progress."""

import signal
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Coroutine
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any, TextIO, cast

import orjson
import uvloop

from talkover.engines import ENGINES
from talkover.engines.local.engine import LocalEngine
from talkover.errors import ConfigError, InputError
from talkover.server.config import load_settings
from talkover.stream.chunk import Chunk, pcm_mime, pcm_rate
from talkover.stream.files import AudioFile, writable_suffix, write_audio
from talkover.threads import detached

BLOCK_S = 0.2
"""Audio read at a time, which is how long a live pipe's sound waits."""
PROGRESS_S = {True: 1.0, False: 10.0}
"""Between reports, and before the first: on a terminal, and in a log."""


def run(work: Coroutine[Any, Any, None]) -> None:
    """Ctrl-C ends the process at once, even inside a model. All output so far has been flushed."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    uvloop.run(work)


def table(engine: str, config: Path | None, **flags: object) -> Any:
    """An engine's settings, under those of `flags` that were given."""
    given = {key: value for key, value in flags.items() if value is not None}
    section = ENGINES[engine].section
    try:
        return load_settings(config, **{section: given}).engine_config(engine)
    except ConfigError as error:  # no flag has the table's name
        raise ConfigError(str(error).replace(f"(from --{section})", "(from the command line)")) from None


def stages(engine: str, settings: Any) -> LocalEngine:
    """`local` or `doubao-cascade`, not started, so that one stage can be loaded alone."""
    return cast(LocalEngine, ENGINES[engine].build(settings))


class Console:
    """Lines of results, and a line of progress on standard error that keeps out of their way."""

    def __init__(self, results: TextIO | None = None) -> None:
        self._results = (results or sys.stdout).buffer
        self._terminal = sys.stderr.isatty()
        self._reported = time.monotonic()
        self._showing = False

    def __enter__(self) -> "Console":
        return self

    def __exit__(self, *_: object) -> None:
        self._clear()

    def result(self, text: str, fields: dict[str, object] | None = None) -> None:
        """One line: the text, or with `fields` a JSON object."""
        self._clear()
        line = " ".join(text.split()).encode() if fields is None else orjson.dumps(fields | {"text": text})
        self._results.write(line + b"\n")
        self._results.flush()

    def progress(self, seconds: float, fraction: float | None = None) -> None:
        if time.monotonic() - self._reported >= PROGRESS_S[self._terminal]:
            self._reported, self._showing = time.monotonic(), self._terminal
            text = f"{timedelta(seconds=int(seconds))} of audio" + (f", {fraction:.0%}" if fraction else "")
            print(f"\r{text}" if self._terminal else f"{text}\n", end="", file=sys.stderr, flush=True)

    def _clear(self) -> None:
        if self._showing:
            self._showing = False
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


class Recording:
    """A file's audio as it is wanted. What precedes a fault in the file is used, and `check` then raises."""

    def __init__(self, file: AudioFile, console: Console) -> None:
        self._file = file
        self._console = console
        self._fault: InputError | None = None

    async def blocks(self) -> AsyncGenerator[bytes, None]:
        file = self._file
        try:
            while pcm := await detached(lambda: file.read(BLOCK_S)):
                yield pcm
                self._console.progress(file.samples / file.rate, file.fraction)
        except InputError as fault:
            self._fault = fault

    async def chunks(self) -> AsyncIterable[Chunk]:
        mime = pcm_mime(self._file.rate)
        yield Chunk("file", "user", bos=True)
        async for pcm in self.blocks():
            yield Chunk("file", "user", part=pcm, mime=mime)
        yield Chunk("file", "user", eos=True)

    def check(self) -> None:
        if self._fault:
            raise self._fault


class Speech(ExitStack):
    """Writes chunks of PCM to `path`, which is opened at the first, when the rate is known."""

    def __init__(self, path: str) -> None:
        super().__init__()
        writable_suffix(path)  # before any paid work
        self.seconds = 0.0
        self._path = path
        self._write: Callable[[bytes], None] | None = None

    def add(self, chunk: Chunk) -> None:
        if chunk.part and isinstance(chunk.part, bytes):
            rate = pcm_rate(chunk.mime)
            self._write = self._write or self.enter_context(write_audio(self._path, rate))
            self._write(chunk.part)
            self.seconds += len(chunk.part) / 2 / rate
