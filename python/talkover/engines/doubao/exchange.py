"""One connection of the ASR or TTS service."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from talkover._core import Dialect
from talkover.engines.doubao import envelope
from talkover.engines.doubao.client import Doubao, Service
from talkover.engines.doubao.envelope import Frame
from talkover.errors import ProviderError
from talkover.stream.link import Link
from talkover.stream.scope import Scope


class Exchange:
    """It lives in a task of `tasks`, which fails with any error of the provider's.

    Without `tasks` it can outlive a call, and `open`, `ask` and `expect` raise the error instead.
    `on_frame` gets every frame until `close`.
    """

    line: Scope
    life: asyncio.Task[None]

    def __init__(
        self, tasks: asyncio.TaskGroup | None, timeout_s: float, on_frame: Callable[[Frame], None]
    ) -> None:
        self._tasks = tasks
        self._timeout_s = timeout_s
        self.on_frame = on_frame
        self._loop = asyncio.get_running_loop()
        self._closed: asyncio.Future[None] = self._loop.create_future()
        self._answer: asyncio.Future[None] = self._loop.create_future()
        self._expected: int | None = None
        self._error: Exception | None = None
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
            try:
                self.line = Scope()
                self._link = Link(self.line, self._received, self._lost)
                await self.line.run(connect)
            except Exception as error:
                if self._tasks is not None:
                    raise
                self._error = error
                if not self._answer.done():
                    self._answer.set_exception(error)
            finally:
                if self._timer:
                    self._timer.cancel()

        self.life = (self._tasks or self._loop).create_task(live())
        await self.patiently(self._answer)

    async def ask(self, message: bytes, answer: int) -> None:
        """Send `message`, and wait for the event numbered `answer`."""
        answered = self.expect(answer)
        self.line.tell(message)
        await self.patiently(answered)

    def expect(self, event: int) -> asyncio.Future[None]:
        if self._error:
            raise self._error
        self._expected, self._answer = event, self._loop.create_future()
        return self._answer

    @asynccontextmanager
    async def closed_on_error(self) -> AsyncIterator[None]:
        """If the block raises or is cancelled, the socket is gone before that goes on."""
        try:
            yield
        except BaseException:
            if not self._closed.done():
                self.life.cancel()
            await asyncio.wait([self.life])
            raise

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
        if not self.life.done():
            await self.patiently(self.life)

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
        self.on_frame(frame)
        if frame.event == self._expected and not self._answer.done():
            self._answer.set_result(None)

    def _lost(self, error: ProviderError) -> None:
        # Until the upgrade is answered, `Link.open` has the better message.
        if self._answer.done() or self._expected:
            self.line.crash(error)
