"""Adapters between code that pushes chunks and code that pulls them."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine, Iterable
from typing import Any, Self
from uuid import uuid4

from talkover.stream.chunk import Chunk

Emit = Callable[[Chunk], None]


def route_id() -> str:
    return uuid4().hex


class Pipe:
    """Chunks put in without waiting, for one reader. Whoever puts them in bounds them."""

    def __init__(self) -> None:
        self._queue: asyncio.Queue[Chunk | None] = asyncio.Queue()
        self.closed = False

    def put(self, chunk: Chunk) -> None:
        if not self.closed:
            self._queue.put_nowait(chunk)

    def close(self) -> None:
        """The reader gets what is inside, and then the end."""
        self.closed = True
        self._queue.put_nowait(None)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Chunk:
        if chunk := await self._queue.get():
            return chunk
        self.close()
        raise StopAsyncIteration


async def only(chunk: Chunk) -> AsyncGenerator[Chunk, None]:
    yield chunk


async def emitted(run: Callable[[Emit], Coroutine[Any, Any, None]]) -> AsyncGenerator[Chunk, None]:
    """What `run` emits, and then what it raises. Closing the output cancels it."""
    output = Pipe()
    task = asyncio.create_task(run(output.put))
    task.add_done_callback(lambda _: output.close())
    try:
        async for chunk in output:
            yield chunk
        task.result()
    finally:
        await stop([task])


async def stop(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Cancel `tasks` and wait until they have ended."""
    tasks = list(tasks)
    for task in tasks:
        if not task.cancelling():  # a second cancellation would cut its clean-up short
            task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
