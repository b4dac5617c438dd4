"""A server that the bench started: its cores, its cost and its end."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from talkover.errors import ConfigError

START_SECONDS = 60
"""Time allowed for a server to open its port. Pipecat's imports alone can take 20 s on a cold disk."""
LOG_LINES = 12
"""How much of a failed server's output is shown: the end of a traceback."""


def divide_cores(count: int) -> tuple[set[int], set[int]]:
    """The server's cores and the load's one. Both are empty where the system cannot pin."""
    if sys.platform != "linux":
        return set(), set()
    cores = sorted(os.sched_getaffinity(0))
    if count > len(cores):
        raise ConfigError(f"the server cannot have {count} cores: there are {len(cores)}")
    return set(cores[:count]), {cores[-1]}


@contextmanager
def pinned(cores: set[int]) -> Iterator[None]:
    """Pin this thread, and so the threads and processes that it starts meanwhile."""
    if sys.platform != "linux" or not cores:
        yield
        return
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@dataclass(frozen=True)
class Usage:
    """A process tree's totals at one moment. Times are in seconds."""

    at: float
    cpu: float
    rss: int


class Process:
    """A command with all its descendants."""

    def __init__(
        self, argv: Sequence[str], environment: Mapping[str, str], log: Path, cwd: Path | None
    ) -> None:
        self._log = log
        with log.open("wb") as output:
            self._root = subprocess.Popen(
                argv,
                env={**os.environ, **environment},
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                process_group=0,
            )

    @property
    def pid(self) -> int:
        return self._root.pid

    def close(self) -> None:
        # macOS answers PermissionError for a group that holds only a zombie.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._root.pid, signal.SIGKILL)
        self._root.wait()

    def last_words(self) -> str:
        """The end of its output, to be appended to an error message."""
        lines = self._log.read_text(errors="replace").splitlines()[-LOG_LINES:]
        return "\n".join(["\nThe server's last output:", *lines]) if lines else ""

    def _tree(self) -> list[psutil.Process]:
        root = psutil.Process(self._root.pid)
        return [root, *root.children(recursive=True)]

    def wait_for(self, port: int) -> None:
        """Return once it listens on `port`. Connecting to find out would count as a call."""
        deadline = time.monotonic() + START_SECONDS
        while self._root.poll() is None:
            with suppress(psutil.Error):
                sockets = (socket for process in self._tree() for socket in process.net_connections("tcp"))
                if any(
                    socket.status == psutil.CONN_LISTEN and socket.laddr.port == port for socket in sockets
                ):
                    return
            if time.monotonic() > deadline:
                raise ConfigError(
                    f"the server did not open port {port} in {START_SECONDS} s{self.last_words()}"
                )
            time.sleep(0.05)
        raise ConfigError(f"the server exited with status {self._root.returncode}{self.last_words()}")

    def usage(self) -> Usage:
        cpu, rss = 0.0, 0
        for process in self._tree():
            with suppress(psutil.Error, OSError):
                times = process.cpu_times()
                cpu += times.children_user + times.children_system
                # Linux rounds these times to 10 ms, too coarse for an idle server; its CPU clock is exact.
                linux = sys.platform == "linux"
                cpu += time.clock_gettime(~process.pid << 3 | 2) if linux else times.user + times.system
                rss += process.memory_info().rss
        return Usage(time.monotonic(), cpu, rss)
