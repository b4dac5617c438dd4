"""One connection of the ASR or TTS service, for one recognition or one synthesis."""

import asyncio
from collections.abc import Awaitable, Callable

from talkover._core import Dialect
from talkover.engines.doubao import envelope
from talkover.engines.doubao.client import Doubao, Service
from talkover.engines.doubao.envelope import Frame
from talkover.errors import ProviderError
from talkover.stream.link import Link
from talkover.stream.scope import Scope


class Exchange:
    """It lives in a task of `tasks`, which fails with any error of the provider's.

    `on_frame` gets every frame until it calls `close`.
    """

    line: Scope

    def __init__(self, tasks: asyncio.TaskGroup, timeout_s: float, on_frame: Callable[[Frame], None]) -> None:
        self._tasks = tasks
        self._timeout_s = timeout_s
        self._on_frame = on_frame
        self._loop = asyncio.get_running_loop()
        self._closed: asyncio.Future[None] = self._loop.create_future()
        self._answer: asyncio.Future[None] = self._loop.create_future()
        self._expected: int | None = None
        self._waiting = False
        self._active_at = 0.0
        self._timer: asyncio.TimerHandle | None = None

    async def open(
        self, client: Doubao, service: Service, resource_id: str, dialect: Dialect, suffix: str = ""
    ) -> None:
        async def connect() -> None:
            await client.connect(self._link, service, resource_id, dialect, suffix)
            if self._link.lost:
                raise self._link.lost
            self._answer.set_result(None)
            await self._closed

        async def live() -> None:
            self.line = Scope()
            self._link = Link(self.line, self._received, self._lost)
            try:
                await self.line.run(connect)
            finally:
                if self._timer:
                    self._timer.cancel()

        self._life = self._tasks.create_task(live())
        await self.patiently(self._answer)

    async def ask(self, message: bytes, answer: int) -> None:
        """Send `message`, and wait for the event numbered `answer`."""
        self._expected, self._answer = answer, self._loop.create_future()
        self.line.tell(message)
        await self.patiently(self._answer)

    async def patiently(self, waiting: Awaitable[object]) -> None:
        """Wait for as long as frames keep coming. A whole time-out without one fails the call."""
        self._waiting, self._active_at = True, self._loop.time()
        self._timer = self._timer or self._loop.call_later(self._timeout_s, self._check)
        try:
            await waiting
        finally:
            self._waiting = False

    def close(self) -> None:
        if not self._closed.done():
            self._closed.set_result(None)
            self._link.close()

    async def closed(self) -> None:
        if not self._life.done():
            await self.patiently(self._life)

    def _check(self) -> None:
        """One timer serves every wait, as setting one for each packet costs more than sending it."""
        left = self._active_at + self._timeout_s - self._loop.time()
        if not self._waiting:
            self._timer = None
        elif left > 0:
            self._timer = self._loop.call_later(left, self._check)
        else:
            message = f"Doubao did not answer within {self._timeout_s:g} s"
            self.line.crash(ProviderError(message, log_id=self._link.log_id, retryable=True))

    def _received(self, _: int, message: bytes) -> None:
        self._active_at = self._loop.time()
        frame = envelope.read(message, self._link.log_id)
        if error := frame.error(self._link.log_id):
            self._link.close()
            raise error
        if frame.event == self._expected and not self._answer.done():
            self._answer.set_result(None)
        self._on_frame(frame)

    def _lost(self, error: ProviderError) -> None:
        # Until the upgrade is answered, `Link.open` has the better message.
        if self._answer.done() or self._expected:
            self.line.crash(error)
