"""Python's end of the calls that run on the Rust shards: commands out, events in."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Coroutine
from socket import socket
from typing import Any, Literal, Self

from talkover._core import Call, Ended, Runtime

logger = logging.getLogger(__name__)


def _ignore(*_: object) -> None:
    """The handler of an event that nobody has asked for."""


class Line(Call):
    """One call. Whoever wants an event sets its handler; `rust/core/src/call/event.rs` describes each."""

    on_frame: Callable[[int, bytes, bytes], None]
    on_turn: Callable[[bytes], None]
    on_image: Callable[[bytes], None]
    on_mic: Callable[[bytes], None]
    on_speech: Callable[[bool], None]
    on_overlap: Callable[[Literal["pause", "yield", "resume"]], None]
    on_woke: Callable[[], None]
    on_drained: Callable[[int], None]
    on_overflow: Callable[[], None]
    on_device_closed: Callable[[str, int, int, int], None]
    on_answer: Callable[[int, bytes], None]
    on_message: Callable[[int, int, bytes], None]
    on_link_closed: Callable[[int, str], None]
    on_injected: Callable[[int], None]
    on_audio: Callable[[int, bytes], None]
    on_received: Callable[[int, int], None]
    on_crash: Callable[[], None]
    """A handler or a task of this call raised, and the call must end."""

    __slots__ = (*__annotations__, "_switchboard", "_tasks", "context", "ended_handlers")

    def __new__(
        cls,
        switchboard: "Switchboard",
        device: socket | None = None,
        upgrade: bytes | None = None,
        messages: bool = False,
    ) -> Self:
        return super().__new__(cls, switchboard.runtime, device, upgrade, messages)

    def __init__(self, switchboard: "Switchboard", *_: object, **__: object) -> None:
        self._switchboard = switchboard
        self._tasks: set[asyncio.Task[Any]] = set()
        self.context = {"call_id": secrets.token_hex(6)}
        """The `extra` of every log record about this call."""
        self._forget_handlers()
        switchboard.lines[self.id] = self

    def tap(self, on_mic: Callable[[bytes], None]) -> None:
        """Send the microphone to `on_mic`, as whole samples of 16 kHz PCM16."""
        self.on_mic = on_mic
        self.tap_mic()

    def on_ended(self, ended: Ended) -> None:
        for handler in self.ended_handlers:
            handler(ended)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run `work` until it ends or the line is released. If it raises, the call crashes."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    def crash(self, error: BaseException) -> None:
        logger.error("the call ends on a bug", exc_info=error, extra=self.context)
        self.on_crash()

    def release(self) -> None:
        """Close the sockets and cancel the tasks. No handler runs after this."""
        if self._switchboard.lines.pop(self.id, None):
            super().release()
            self._forget_handlers()
            for task in self._tasks:
                task.cancel()

    def _forget_handlers(self) -> None:
        self.ended_handlers: list[Callable[[Ended], None]] = []
        for name in Line.__annotations__:
            setattr(self, name, _ignore)

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self.crash(error)


class Alarm:
    """A time-out on a line. Events that came in time count, even if the loop was blocked until after it."""

    __slots__ = ("_callback", "_due", "_handle", "_line", "_rings_at")

    def __init__(self, line: Line) -> None:
        self._line = line
        self._handle: asyncio.TimerHandle | None = None

    def set(self, delay_s: float, callback: Callable[[], None]) -> None:
        """Replace whatever was set."""
        self.clear()
        self._handle = self._line._switchboard.loop.call_later(delay_s, self._ring, callback)

    def clear(self) -> None:
        if self._handle is not None:
            self._handle.cancel()
            self._handle = None

    def _ring(self, callback: Callable[[], None]) -> None:
        handle = self._handle
        self._line._switchboard.dispatch()
        if self._handle is handle:
            self._handle = None
            try:
                callback()
            except Exception as error:
                self._line.crash(error)


class Switchboard:
    """Starts the shards, and hands their events to lines on the running loop. `Runtime` explains `shards`."""

    def __init__(self, shards: int | None = 1) -> None:
        self.loop = asyncio.get_running_loop()
        self.runtime = Runtime(shards)
        self.lines: dict[int, Line] = {}
        self.loop.add_reader(self.runtime.fileno(), self.dispatch)

    def dispatch(self) -> bool:
        """Says whether there was any event."""
        lines, events = self.lines, self.runtime.events()
        for call, handler, arguments in events:
            if (line := lines.get(call)) is not None:
                try:
                    getattr(line, handler)(*arguments)
                except Exception as error:
                    line.crash(error)
        return bool(events)

    def close(self) -> None:
        """Release every line and join the shards."""
        for line in list(self.lines.values()):
            line.release()
        self.loop.remove_reader(self.runtime.fileno())
        self.runtime.stop()
