"""Audio files and pipes, read and written as mono 16-bit PCM in flat memory."""

import os
import stat
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, Self

from talkover._core import MediaReader
from talkover.errors import InputError
from talkover.stream.media import AudioEncoder

Name = str | os.PathLike[str]

STANDARD = "-"
"""The name of standard input or output."""
# What a WAV header says of a length that is not known, or does not fit.
_UNKNOWN = 0xFFFF_FFFF


@contextmanager
def _failing_to(action: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except (OSError, InputError) as error:
        raise InputError(f"cannot {action}: {getattr(error, 'strerror', None) or error}") from None


class AudioFile:
    """A recording in any format that `docs/shell.md` lists, mixed down and resampled to `rate`.

    Opening and reading block, without the GIL. Whatever is wrong with the file raises `InputError`,
    after the audio that came before the fault.

    With `ahead`, MP3 and FLAC are decoded on several cores, up to a million samples ahead of the
    caller. The audio is the same, but a live pipe would be late and `fraction` is early.
    """

    def __init__(self, path: Name, rate: int = 16_000, *, ahead: bool = False) -> None:
        piped = os.fspath(path) == STANDARD
        self.name = "standard input" if piped else os.fspath(path)
        self.rate = rate
        self.samples = 0
        """How many have been read."""
        with _failing_to(f"read {self.name}"), ExitStack() as stack:
            source = sys.stdin.fileno() if piped else path
            self._file = stack.enter_context(open(source, "rb", buffering=0, closefd=not piped))
            self._reader = MediaReader(self._file, rate, ahead)
            stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
        del self._reader

    def read(self, seconds: float = 1.0) -> bytes:
        """The next audio, of about this length or a little more. Empty at the end."""
        with _failing_to(f"read {self.name}"):
            pcm = self._reader.read(max(1, round(seconds * self.rate)))
            self.samples += len(pcm) // 2
            if not self.samples:
                raise InputError("it holds no audio")
        return pcm

    @property
    def fraction(self) -> float | None:
        """How much of the file has been read, or None for a pipe."""
        status = os.fstat(self._file.fileno())
        return self._file.tell() / status.st_size if stat.S_ISREG(status.st_mode) else None


def read_audio(path: Name, rate: int = 16_000) -> bytes:
    """All of an `AudioFile`."""
    with AudioFile(path, rate, ahead=True) as file:
        return b"".join(iter(file.read, b""))


def writable_suffix(path: Name) -> str:
    """The format in which `write_audio` would write `path`. Raises `InputError` if there is none."""
    suffix = ".wav" if os.fspath(path) == STANDARD else os.path.splitext(path)[1].lower()
    if suffix not in (".wav", ".ogg", ".opus", ".pcm"):
        cause = "its name must end in an audio format: .wav, .ogg, .opus or .pcm"
        raise InputError(f"cannot write {os.fspath(path)}: {cause}")
    return suffix


@contextmanager
def write_audio(path: Name, rate: int = 16_000) -> Iterator[Callable[[bytes], None]]:
    """A function that appends PCM to a .wav, .ogg, .opus or .pcm file, or as WAV to standard output."""
    piped = os.fspath(path) == STANDARD
    action = f"write {'standard output' if piped else os.fspath(path)}"
    suffix = writable_suffix(path)
    with ExitStack() as stack:
        with _failing_to(action):
            file = sys.stdout.buffer if piped else stack.enter_context(open(path, "wb"))
        ogg = AudioEncoder("audio/ogg", rate) if suffix in (".ogg", ".opus") else None

        def write(data: bytes, last: bool = False) -> None:
            with _failing_to(action):
                file.write(b"".join(ogg.encode(data, last=last)) if ogg else data)
                file.flush()

        if suffix == ".wav":
            write(_wav_header(rate, _UNKNOWN))
            if not piped and file.seekable():
                stack.callback(_mend_header, file, rate)
        stack.callback(write, b"", last=True)
        yield write


def _wav_header(rate: int, size: int) -> bytes:
    """`wave` cannot write an unknown size, which a pipe needs and which keeps a killed run readable."""
    riff, data = min(size + 36, _UNKNOWN), min(size, _UNKNOWN)
    layout = struct.pack("<HHIIHH", 1, 1, rate, rate * 2, 2, 16)
    return struct.pack("<4sI8sI16s4sI", b"RIFF", riff, b"WAVEfmt ", len(layout), layout, b"data", data)


def _mend_header(file: BinaryIO, rate: int) -> None:
    size = file.tell() - len(_wav_header(rate, 0))
    file.seek(0)
    file.write(_wav_header(rate, size))
