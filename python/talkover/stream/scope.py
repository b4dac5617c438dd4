"""A line without a device, for one call of the library, and the bounded way of audio into it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, Self

from talkover.stream.line import Line, Switchboard

PARTING_S = 1.0
"""How long a provider that does not acknowledge a goodbye can delay a cancellation."""
_PIECE = 32_000
"""Bytes of audio, a second. This much may still wait on the shard when more is handed over."""
_CREDIT = 2 * _PIECE
"""Bytes that are handed over before the shard is asked for room again."""
_BUSY_CALLS, _BEAT_S = 32, 0.01
"""With this many calls, the loop reads the providers on a beat, and is not woken for each message."""


class _Shared(Switchboard):
    """The shard whose work this event loop does."""

    def __init__(self) -> None:
        super().__init__(shards=None)
        self._beat: asyncio.TimerHandle | None = None

    def dispatch(self) -> bool:
        found = super().dispatch()
        if found and self._beat is None and len(self.lines) >= _BUSY_CALLS:
            self.loop.remove_reader(self.runtime.fileno())
            self._beat = self.loop.call_later(_BEAT_S, self._on_beat)
        return found

    def close(self) -> None:
        if self._beat is not None:
            self._beat.cancel()
        super().close()

    def _on_beat(self) -> None:
        if super().dispatch() and len(self.lines) >= _BUSY_CALLS:
            self._beat = self.loop.call_later(_BEAT_S, self._on_beat)
        else:
            self._beat = None
            self.loop.add_reader(self.runtime.fileno(), self.dispatch)


_switchboards: dict[asyncio.AbstractEventLoop, Switchboard] = {}


class Scope(Line):
    """`await Scope().run(work)`: the line's sockets and tasks last exactly as long as `work`.

    The calls of one event loop share a shard, which starts with the first and stops with the last.
    """

    __slots__ = ("_credit", "_discards", "_drains", "_outcome", "_probes")

    def __new__(cls) -> Self:
        loop = asyncio.get_running_loop()
        if loop not in _switchboards:
            _switchboards[loop] = _Shared()
        return super().__new__(cls, _switchboards[loop])

    def __init__(self) -> None:
        super().__init__(_switchboards[asyncio.get_running_loop()])
        self._outcome: asyncio.Future[BaseException | None] = self._switchboard.loop.create_future()
        self._drains: dict[int, asyncio.Future[None]] = {}
        self._credit = _CREDIT
        self._probes = self._discards = 0
        self.on_drained = self._drained
        self.on_device_closed = lambda reason, *_: self.crash(
            RuntimeError(f"the shard lost the call: {reason}")
        )
        self.open_mic()

    async def run(
        self,
        work: Callable[[], Coroutine[Any, Any, None]],
        goodbye: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        """Raises what `work`, a handler or a spawned task raises, or what is given to `crash`.

        However it ends, the tasks are cancelled, and then `goodbye` gets a moment before the sockets close.
        """
        self.spawn(work()).add_done_callback(lambda _: self._end(None))
        try:
            if error := await self._outcome:
                raise error
        finally:
            try:
                if goodbye is not None:
                    await self._part(goodbye)
            finally:
                self.release()
                if not self._switchboard.lines:
                    _switchboards.pop(self._switchboard.loop).close()
                if self._tasks:
                    await asyncio.wait(self._tasks)

    def when_over(self, act: Callable[[], None]) -> None:
        self._outcome.add_done_callback(lambda _: act())

    def crash(self, error: BaseException) -> None:
        """End the call with `error`."""
        self._end(error)

    async def upload(self, pcm: bytes) -> None:
        """Send 16 kHz mono PCM16. Waits so that at most 3 s are unsent, or until `discard_mic`."""
        discards = self._discards
        for start in range(0, len(pcm), _PIECE):
            while discards == self._discards and not self.offer(pcm[start : start + _PIECE]):
                self.await_room(_PIECE)
                await self._expect(0)
                self._credit = _CREDIT

    def offer(self, pcm: bytes) -> bool:
        """Send what `upload` would send without waiting. If False, nothing was sent."""
        if (credit := self._credit - len(pcm)) < 0:
            return False
        self._credit = credit
        self.hear(pcm)
        return True

    def drained(self) -> "asyncio.Future[None]":
        """Done when all of the audio so far has been sent or discarded."""
        self._probes += 1
        self.probe(self._probes)
        return self._expect(self._probes)

    def discard_mic(self) -> None:
        super().discard_mic()
        self._discards += 1
        for number in list(self._drains):
            self._drained(number)

    async def _part(self, goodbye: Callable[[], Awaitable[None]]) -> None:
        for task in self._tasks:
            task.cancel()
        with suppress(TimeoutError):
            async with asyncio.timeout(PARTING_S):
                await goodbye()

    def _expect(self, number: int) -> "asyncio.Future[None]":
        future = self._drains[number] = self._switchboard.loop.create_future()
        return future

    def _drained(self, number: int) -> None:
        if (future := self._drains.pop(number, None)) and not future.done():
            future.set_result(None)

    def _end(self, error: BaseException | None) -> None:
        if not self._outcome.done():
            self._outcome.set_result(error)
