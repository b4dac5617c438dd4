"""One call of a transformer: a task that does the work, and the buffer from which its consumer reads."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import suppress
from typing import Any

from talkover.errors import ProviderError, TalkoverError
from talkover.stream.chunk import INTERRUPTED, Chunk


class Outbox:
    """The work's end of the buffer. It grows, so no consumer slows a provider."""

    __slots__ = ("_chunks", "_error", "_finished", "_open", "_readers", "on_read")

    def __init__(self) -> None:
        self.on_read: Callable[[Chunk], None] | None = None
        """Told of each chunk as the consumer takes it."""
        self._chunks: deque[Chunk] = deque()
        self._open: dict[tuple[str, str | None], Chunk] = {}
        """The BOS of each open route, and of each open channel of a route that had none."""
        self._readers: list[asyncio.Future[None]] = []
        self._finished = False
        self._error: BaseException | None = None

    def put(self, chunk: Chunk) -> None:
        """A route's `interrupted` EOS overtakes and drops what the consumer has not read of that route."""
        if chunk.bos or chunk.eos:
            self._mark(chunk)
        self.forward(chunk)

    def forward(self, chunk: Chunk) -> None:
        """Pass on a chunk of a route that is not the adapter's."""
        self._chunks.append(chunk)
        if self._readers:
            self._wake()

    def _mark(self, chunk: Chunk) -> None:
        route = chunk.stream_id
        if chunk.bos and (route, None) not in self._open:
            self._open[route, chunk.mime] = chunk
        if chunk.eos and chunk.part is not None:
            self._open.pop((route, chunk.mime), None)
        elif chunk.eos:
            self._open = {key: bos for key, bos in self._open.items() if key[0] != route}
            if chunk.error == INTERRUPTED:
                kept = (c for c in self._chunks if c.stream_id != route or (c.bos and c.part is None))
                self._chunks = deque(kept)

    def _finish(self, task: "asyncio.Task[None]") -> None:
        if not task.cancelled():
            self._error = error = task.exception()
            reason = str(error) if isinstance(error, TalkoverError) else "the call ended"
            for bos in {key[0]: bos for key, bos in self._open.items()}.values():
                eos = Chunk(bos.stream_id, bos.role, bos.label, eos=True, error=reason, input_id=bos.input_id)
                if isinstance(error, ProviderError):
                    eos.error_code, eos.retryable = error.code, error.retryable
                self._chunks.append(eos)
        self._finished = True
        self._wake()

    def _wake(self) -> None:
        for reader in self._readers:
            if not reader.done():
                reader.set_result(None)
        self._readers.clear()


class Output(AsyncGenerator[Chunk, None]):
    """What `transform` returns. `work` starts at once, and the stream ends when it returns.

    If it raises, each route left open gets an error EOS, and then the consumer gets the error.
    `aclose`, cancelling a task that waits for a chunk, and dropping this object each cancel `work`.
    The first two wait until it has stopped.
    """

    __slots__ = ("_outbox", "_task", "_work")

    def __init__(self, work: Callable[[Outbox], Coroutine[Any, Any, None]]) -> None:
        self._work = work
        self._outbox = Outbox()
        self._task: asyncio.Task[None] | None = None
        with suppress(RuntimeError):  # outside a loop, the first read starts it
            self._start()

    async def __anext__(self) -> Chunk:
        outbox = self._outbox
        while not outbox._chunks:
            if outbox._finished:
                error, outbox._error = outbox._error, None
                raise error or StopAsyncIteration
            reader = (self._task or self._start()).get_loop().create_future()
            outbox._readers.append(reader)
            try:
                await reader
            except asyncio.CancelledError:
                await self.aclose()
                raise
        chunk = outbox._chunks.popleft()
        if outbox.on_read is not None:
            outbox.on_read(chunk)
        return chunk

    async def asend(self, value: None) -> Chunk:
        return await self.__anext__()

    async def athrow(self, typ: Any, val: Any = None, tb: Any = None) -> Chunk:
        await self.aclose()
        raise typ if val is None else val

    async def aclose(self) -> None:
        """Safe to repeat, and while another task waits for a chunk: its stream ends."""
        outbox, task = self._outbox, self._task
        if task is not None and not outbox._finished:
            if not task.cancelling():
                task.cancel()
            outbox._chunks.clear()
            await asyncio.wait([task])
        outbox._chunks.clear()
        outbox._finished, outbox._error = True, None

    def __del__(self) -> None:
        if self._task is not None and not self._task.done():
            with suppress(RuntimeError):  # the loop is closed
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def _start(self) -> "asyncio.Task[None]":
        self._task = asyncio.get_running_loop().create_task(self._work(self._outbox))
        self._task.add_done_callback(self._outbox._finish)
        return self._task
