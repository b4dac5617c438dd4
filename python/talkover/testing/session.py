"""One connection to a simulator, whatever the service: what it recorded, and the ways to end it."""

import asyncio
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.protocol import State

if TYPE_CHECKING:
    from talkover.testing.simulator import Simulator

Event = dict[str, Any]

PATIENCE = 10.0  # s that a test waits by default: only a failing test waits so long


@dataclass(frozen=True)
class Fault:
    """Something a client did that the service refuses, ignores or holds against it."""

    kind: str
    detail: str
    log_id: str

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail} (log id {self.log_id})"


class ClientFaults(AssertionError):
    """Raised on leaving a strict simulator that saw faults."""

    def __init__(self, faults: list[Fault]) -> None:
        super().__init__("the client broke the service's rules:" + "".join(f"\n  {f}" for f in faults))
        self.faults = faults


class Arrival(NamedTuple):
    """When a message came (`time.monotonic`), and how many bytes of audio had come before it."""

    at: float
    type: str
    audio_before: int


class Changes:
    """Lets tasks wait for a condition on state that others change."""

    def __init__(self) -> None:
        self._changed = asyncio.Event()

    def notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def until(self, condition: Callable[[], object], timeout: float | None, what: str) -> None:
        try:
            async with asyncio.timeout(timeout):
                while not condition():
                    await self._changed.wait()
        except TimeoutError:
            raise TimeoutError(f"waited {timeout} s for {what}") from None


class Session(ABC):
    """A service subclasses this with `receive`, and with `tick` and `left` for its time-outs and goodbyes."""

    def __init__(self, simulator: "Simulator[Any]", socket: ServerConnection) -> None:
        assert socket.request and socket.response
        self.headers = socket.request.headers
        self.path = socket.request.path
        self.log_id = socket.response.headers[simulator.log_id_header]
        self.clock = simulator.clock
        self.random = Random(simulator.random.random())
        self.audio = bytearray()
        self.events: list[Event] = []
        self.sent: list[Event] = []
        self.arrivals: list[Arrival] = []
        self.faults: list[Fault] = []
        self.ready = False  # the client has said what it wants, so a test may have the session
        self.turns = 0  # taken from the script
        self.closed = False
        self._simulator = simulator
        self._socket = socket
        self._hung_up = False
        self._hindered = False  # the test has stalled or blocked it, so the client may leave without a word
        self._held: list[str | bytes] | None = None
        self._expected: Counter[str] = Counter()
        self._tasks: set[asyncio.Task[None]] = set()

    @abstractmethod
    async def receive(self, message: str | bytes) -> None:
        """Act on one frame from the client."""

    @abstractmethod
    def tick(self) -> None:
        """Look at the time-outs."""

    @abstractmethod
    def left(self) -> None:
        """The client has closed the socket."""

    def received(self, type: str) -> list[Event]:
        """The events of one type that have come so far."""
        return [event for event in self.events if event["type"] == type]

    async def expect(self, type: str, timeout: float = PATIENCE) -> Event:
        """The oldest event of this type that `expect` has not yet returned. Waits for it if need be."""
        index = self._expected[type]
        await self.until(lambda: self.closed or len(self.received(type)) > index, timeout, type)
        if len(events := self.received(type)) <= index:
            raise AssertionError(f"the session closed without {type}")
        self._expected[type] += 1
        return events[index]

    async def until(
        self, condition: Callable[[], object], timeout: float | None = PATIENCE, what: str = "the condition"
    ) -> None:
        """Wait for `condition`, which is tried after every message in either direction."""
        await self._simulator.changes.until(condition, timeout, what)

    async def wait_closed(self, timeout: float = PATIENCE) -> None:
        await self.until(lambda: self.closed, timeout, "the session to close")

    async def close(self, code: int = 1000, reason: str = "") -> None:
        """Hang up with a WebSocket close frame."""
        self._hung_up |= self._socket.state is State.OPEN
        self._socket.transport.resume_reading()
        await self._socket.close(code, reason)

    def stall(self) -> None:
        """Keep reading, and send nothing until `resume`."""
        self._hindered, self._held = True, self._held or []

    def block_reads(self) -> None:
        """Read nothing until `resume`, so that the client's writes back up."""
        self._hindered = True
        self._socket.transport.pause_reading()

    async def resume(self) -> None:
        """Read again, and send what a stall held back."""
        self._socket.transport.resume_reading()
        while self._held:
            await self._socket.send(self._held.pop(0))
        self._held = None
        self._simulator.changes.notify()

    def drop(self) -> None:
        """Hang up with no close frame. What was sent before still arrives."""
        self._hung_up = True
        self._socket.transport.close()

    def fault(self, kind: str, detail: str) -> None:
        fault = Fault(kind, detail, self.log_id)
        if self._simulator.record:
            self.faults.append(fault)
        self._simulator.report(fault)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run `work` for as long as the session lasts."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def run(self) -> None:
        try:
            with suppress(ConnectionClosed):
                async for message in self._socket:
                    if not self._hung_up:
                        await self.receive(message)
                        self._simulator.changes.notify()
            if not self._hung_up and not self._hindered:
                self.left()
        finally:
            self.closed = self.ready = True
            for task in self._tasks:
                task.cancel()
            self._simulator.changes.notify()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    def _record(self, event: Event, audio: bytes | None = None) -> None:
        if self._simulator.record:
            self.arrivals.append(Arrival(monotonic(), event["type"], len(self.audio)))
            if audio is None:
                self.events.append(event)
            else:
                self.audio += audio

    async def _write(self, frame: str | bytes, event: Event | None = None) -> None:
        if event is not None and self._simulator.record:
            self.sent.append(event)
        self._simulator.changes.notify()
        if self._held is None:
            await self._socket.send(frame)
        else:
            self._held.append(frame)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if error and not isinstance(error, ConnectionClosed):
            self._simulator.crash(error)
            self.drop()
