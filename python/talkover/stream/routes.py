"""Sort a stage's input into the routes that it consumes and those that it passes through."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from dataclasses import dataclass
from typing import Protocol

from talkover.errors import InputError
from talkover.stream.chunk import Chunk, checked
from talkover.stream.media import is_audio, is_text
from talkover.stream.output import Outbox

MAX_ROUTES = 32
"""Routes that one call may consume at once. Each holds a connection."""
_REMEMBERED = 256
"""Routes whose channel has ended, and whose own EOS may yet come."""

Consumes = Callable[[Chunk], bool]


def is_speech(chunk: Chunk) -> bool:
    """Whether a recognizer takes this part. Bytes of no type are taken, to be refused by name."""
    audible = isinstance(chunk.part, bytes) and (chunk.mime is None or is_audio(chunk.mime))
    return audible and chunk.label in (None, "assistant")


def is_script(chunk: Chunk) -> bool:
    """Whether a voice takes this part. A transcript's pieces replace each other, so it takes none."""
    readable = isinstance(chunk.part, str) and (chunk.mime is None or is_text(chunk.mime))
    return readable and chunk.label != "transcript"


@dataclass(slots=True)
class _Route:
    bos: Chunk | None = None
    """Held until a part that is not consumed comes."""
    last: Chunk | None = None
    """Of the consumed channel, while it is open."""
    consumed: bool = False
    passing: bool = False


async def sort(source: AsyncIterable[Chunk], consumes: Consumes) -> AsyncGenerator[tuple[Chunk, bool], None]:
    """Each chunk, and whether it is the stage's own. The others are to be passed on as they are.

    The stage sees no route BOS, and one EOS for each route: its channel's, its own, or one made at EOF.
    """
    routes: dict[str, _Route] = {}
    ended: deque[str] = deque()
    async for item in source:
        chunk = checked(item)
        name, marker = chunk.stream_id, chunk.part is None
        route = routes.get(name) or routes.setdefault(name, _Route())
        if marker and chunk.bos and not (chunk.eos or route.passing):
            route.bos = chunk
            continue
        own = route.last is not None if marker else consumes(chunk)
        if own:
            route.last, route.consumed = None if chunk.eos else chunk, True
            yield chunk, True
        if (route.passing or not route.consumed) if marker else not own:
            if route.bos:
                yield route.bos, False
            route.bos, route.passing = None, True
            yield chunk, False
        if chunk.eos and marker:
            del routes[name]
        elif chunk.eos:
            ended.append(name)
            if len(ended) > _REMEMBERED and (old := routes.get(oldest := ended.popleft())) and not old.last:
                del routes[oldest]
    for name, route in routes.items():
        if route.last:
            yield Chunk(name, route.last.role, route.last.label, eos=True), True
        elif route.bos and not route.consumed:
            yield route.bos, False


class Consumer(Protocol):
    async def feed(self, chunk: Chunk) -> None:
        """Take the next chunk of one route. After the EOS, return once all of its output is out."""


async def consume(
    source: AsyncIterable[Chunk],
    outbox: Outbox,
    consumes: Consumes,
    begin: Callable[[Chunk, asyncio.TaskGroup], Consumer],
) -> None:
    """Give each consumed route to a consumer of its own. If one of their tasks fails, so does this."""
    consumers: dict[str, Consumer] = {}
    try:
        async with asyncio.TaskGroup() as tasks:
            async for chunk, own in sort(source, consumes):
                if not own:
                    outbox.forward(chunk)
                    continue
                if (consumer := consumers.get(chunk.stream_id)) is None:
                    if len(consumers) == MAX_ROUTES:
                        raise InputError(
                            f"at most {MAX_ROUTES} routes may be open at once: end each with an EOS"
                        )
                    consumer = consumers[chunk.stream_id] = begin(chunk, tasks)
                await consumer.feed(chunk)
                if chunk.eos:
                    del consumers[chunk.stream_id]
    except ExceptionGroup as group:
        error = group.exceptions[0]
        raise error from error.__cause__
