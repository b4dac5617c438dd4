"""The life of a provider session: dialling, redialling, resting while nobody speaks, and closing.

| State | Meaning | Leaves for |
|---|---|---|
| DIALLING | the microphone waits in the shard's ring | UP; CLOSED when the tries run out |
| UP | | DIALLING on a drop; RESTING when idle; CLOSED on an error that a redial cannot cure |
| RESTING | no connection, so no bill | DIALLING on speech, or on something to send |
| PARKED | the device has gone, and zeros keep the session alive | CLOSED, also when a call takes it over |
| CLOSED | | |
"""

import asyncio
import logging
import random
import time
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial

from talkover._core import Ended
from talkover.engines.base import Brief, Conversation, Listener, Message
from talkover.engines.realtime.responses import Responses
from talkover.errors import ProviderError, TalkoverError
from talkover.stream.line import Alarm, Line
from talkover.stream.link import Link

logger = logging.getLogger(__name__)

TRIES = 3
"""Dials in a row that may fail, or give a session that drops at once. Each counts against a quota."""
BACKOFF_S = 0.5
"""The longest wait before a redial. It doubles with each failure; the wait itself is random."""
PERSISTENT_BACKOFF_S = (0.1, 5.0)
"""The first and the longest wait where there is no limit to the tries."""
HEALTHY_S = 4.0
"""A session that lasted this long worked, so its drop starts the tries afresh."""
GOODBYE_S = 2.0
"""How long the provider gets to acknowledge a close."""


@dataclass(frozen=True, slots=True)
class Limits:
    connect_s: float
    """For all the tries at getting a session."""
    idle_s: float
    """Without a turn, before the connection is closed until the user speaks."""
    persistent: bool = False
    """Redial for ever, whatever the error, and report each failure. `connect_s` is then for one try."""


class _State(Enum):
    DIALLING = auto()
    UP = auto()
    RESTING = auto()
    PARKED = auto()
    CLOSED = auto()


def _sent_ms(ended: Ended) -> int | None:
    """Rounded down past the sample that resampling may have added."""
    return max(ended.sent - 1, 0) // 16 if ended.received else None


class RealtimeConversation(Conversation):
    """An adapter supplies `dial`, `translate`, `goodbye` and `disconnected`, and calls the rest."""

    def __init__(self, line: Line, brief: Brief, listener: Listener, limits: Limits, voice: str) -> None:
        self.line = line
        self.brief = brief
        self.listener = listener
        self.link = Link(line, self.translate, self._on_lost)
        self.responses = Responses(listener, voice)
        self._limits = limits
        self._enter(_State.DIALLING)
        self._started = False
        self._failures = 0
        self._up_at = self._active_at = 0.0
        self._error: tuple[float, ProviderError] | None = None
        self._unsent: list[Callable[[], None]] = []
        self.on_change: Callable[[ProviderError | None], None] | None = None
        """Told when a session begins, and with the cause when one is lost."""
        self.heard_ms: Callable[[Ended], int | None] = _sent_ms
        """How much of a reply that was cut had been played. None if it had no audio."""
        self._handshake: asyncio.Future[ProviderError | None] | None = None
        self._change: asyncio.Task[None] | None = None
        self._idle = Alarm(line)
        line.on_woke = self.wake
        # Ahead of the session's, so that a reply's error is told while its turn is still open.
        line.ended_handlers.insert(0, self._on_ended)

    @abstractmethod
    async def dial(self) -> None:
        """Open `link` and ask for a session, with `history` as it is now. `acknowledge` must follow."""

    @abstractmethod
    def translate(self, segment: int, text: bytes) -> None:
        """Take a provider message. `segment` is its reply, or 0."""

    @abstractmethod
    def goodbye(self) -> bytes:
        """The message that closes a session, if one is needed. `acknowledge` must follow."""

    @abstractmethod
    def disconnected(self) -> None:
        """The session is gone: end whatever belonged to it."""

    @property
    def is_up(self) -> bool:
        return self._state is _State.UP

    @property
    def awaits_tools(self) -> bool:
        """Tool calls are running, so the provider's silence is no fault."""
        return False

    @property
    def is_parked(self) -> bool:
        return self._state is _State.PARKED

    @property
    def is_listening(self) -> bool:
        """What the provider says still matters: we have not said goodbye."""
        return self._state is _State.UP or self._state is _State.DIALLING

    @property
    def namespace(self) -> str:
        """Goes before the provider's ids, so that no connection repeats one of another."""
        return f"{self.brief.call_id}.{self.link.epoch}"

    @property
    def history(self) -> list[Message]:
        """For a new session. A reply that came whole plays on through a redial, so it counts."""
        return [*self.brief.history, *self.responses.playing()]

    def acknowledge(self) -> None:
        """The provider has confirmed the opening or the closing of its session."""
        self.responses.namespace = self.namespace
        self._settle(None)

    def touch(self) -> None:
        """There was a turn, so the session is not idle."""
        self._active_at = time.monotonic()

    def send(self, message: bytes) -> None:
        """Send at once, or as soon as there is a session."""
        self.when_up(partial(self.line.tell, message))

    def when_up(self, act: Callable[[], None]) -> None:
        """Like `send`, for a message that names its session or must follow the audio."""
        self.touch()
        if self._state is _State.UP:
            act()
        else:
            self._unsent.append(act)
            self.wake()

    def lose(self, error: ProviderError) -> None:
        """The provider's session is over, although its socket may be open."""
        if self.is_listening:
            self.link.close()
            self.link.lost = error  # for a `_try` that has its acknowledgement, and has yet to wake
        self._on_lost(error)

    def drop(self) -> None:
        """Rest at once, without a goodbye. Also in place of `start`, to dial only for an utterance."""
        self._enter(_State.RESTING)
        self._started = True
        self._idle.clear()
        self.disconnected()
        self.link.close()

    def fail(self, error: ProviderError) -> None:
        """The provider reported an error. If it then hangs up, this decides whether to redial."""
        if self._state is _State.DIALLING and self._handshake is not None and not self._handshake.done():
            self._settle(error)
        elif self.is_listening:
            self._error = (time.monotonic(), error)
            self.listener.on_error(error)

    def rest(self) -> None:
        """Close the connection until the user speaks."""
        if self._state is _State.UP:
            self._enter(_State.RESTING)
            self._idle.clear()
            if not self.brief.turns:
                self.line.open_mic_on_speech()
            self._change = self.line.spawn(self._hang_up())

    def wake(self) -> None:
        if self._state is _State.RESTING:
            self._failures = 0
            if not self.brief.turns:
                self.line.open_mic()
            self._redial(0)

    def begin_utterance(self) -> None:
        self.touch()
        self.wake()

    def interrupt(self) -> None:
        self._unsent.clear()
        self.line.interrupt()

    async def start(self) -> None:
        await self._connect()
        self._started = True

    def _park(self) -> None:
        """For an adapter's `park`. A session that is lost from now on is not dialled again."""
        self._enter(_State.PARKED)
        self._idle.clear()
        self.disconnected()
        self.line.close_mic()
        self.line.discard_mic()

    async def _take_link(self, parked: "RealtimeConversation") -> bool:
        """For an adapter's `take_over`."""
        parked._enter(_State.CLOSED)
        self.responses.namespace = self.namespace
        if taken := await self.link.take(parked.link):
            self._started = True
            self._go_up()
        return taken

    async def aclose(self) -> None:
        state = self._state
        self._enter(_State.CLOSED)
        if state is _State.CLOSED:
            return
        self._idle.clear()
        try:
            if state in (_State.UP, _State.PARKED):
                await self._hang_up()
            elif self._change is not None and state is _State.RESTING:
                await self._change
            elif self._change is not None:
                self._change.cancel()
        finally:
            self._finish(None)

    def _enter(self, state: _State) -> None:
        self._state = state
        self.is_dialling = state is _State.DIALLING
        """No property, since the library asks for each chunk."""

    def _finish(self, error: TalkoverError | None) -> None:
        self._enter(_State.CLOSED)
        self.link.close()
        if self._started:
            self._started = False
            self.listener.on_closed(error)

    async def _connect(self) -> None:
        try:
            async with asyncio.timeout(None if self._limits.persistent else self._limits.connect_s):
                while (error := await self._try()) is not None:
                    self._failures += 1
                    if self._limits.persistent:
                        self.listener.on_error(error)
                    elif not error.retryable or self._failures >= TRIES:
                        raise error
                    logger.info("dialling again: %s", error, extra=self.line.context)
                    await asyncio.sleep(self._backoff())
        except TimeoutError:
            raise self._too_slow() from None
        self._go_up()

    def _go_up(self) -> None:
        self._enter(_State.UP)
        self._up_at = self._active_at = time.monotonic()
        self._idle.set(self._limits.idle_s, self._check_idle)
        self.line.start_uplink()
        self.tools_changed()
        for act in self._unsent:
            act()
        self._unsent.clear()
        if self.on_change:
            self.on_change(None)

    def _too_slow(self) -> ProviderError:
        message = f"the provider gave no session within {self._limits.connect_s:g} s"
        return ProviderError(message, log_id=self.link.log_id, retryable=True)

    async def _try(self) -> ProviderError | None:
        error: ProviderError | None = ProviderError("cancelled")
        try:
            async with asyncio.timeout(self._limits.connect_s if self._limits.persistent else None):
                await self.dial()
                error = await self._await_handshake() or (self.link.lost and self._cause(self.link.lost))
        except TimeoutError:
            error = self._too_slow()
        except ProviderError as refusal:
            error = refusal
        finally:
            if error is not None:
                self.link.close()
        return error

    async def _await_handshake(self) -> ProviderError | None:
        self._handshake = asyncio.get_running_loop().create_future()
        try:
            return self.link.lost or await self._handshake
        finally:
            self._handshake = None

    def _settle(self, error: ProviderError | None) -> None:
        if self._handshake is not None and not self._handshake.done():
            self._handshake.set_result(error)

    async def _hang_up(self) -> None:
        self.disconnected()
        self.line.stop_uplink()
        self.line.tell(goodbye := self.goodbye())
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(GOODBYE_S if goodbye else 0):
                    await self._await_handshake()
        finally:
            self.link.close()

    def _backoff(self) -> float:
        if self._limits.persistent:
            first, longest = PERSISTENT_BACKOFF_S
            return min(first * (1 << min(max(self._failures - 1, 0), 16)), longest) * random.uniform(0.8, 1)
        return random.uniform(0, BACKOFF_S * (1 << self._failures))

    def _redial(self, delay_s: float) -> None:
        async def redial(earlier: asyncio.Task[None] | None) -> None:
            if earlier is not None:
                await earlier
            await asyncio.sleep(delay_s)
            try:
                await self._connect()
            except TalkoverError as error:
                self._finish(error)

        self._enter(_State.DIALLING)
        self._change = self.line.spawn(redial(self._change))

    def _on_lost(self, loss: ProviderError) -> None:
        self._settle(loss)
        if self._state is not _State.UP:
            return
        now = time.monotonic()
        error = self._cause(loss)
        self._idle.clear()
        if self.on_change:
            self.on_change(error)
        self.disconnected()
        self._failures = 0 if now - self._up_at >= HEALTHY_S else self._failures + 1
        if self._limits.persistent or (error.retryable and self._failures < TRIES):
            logger.info("dialling again: %s", error, extra=self.line.context)
            self._redial(self._backoff())
            if (self.brief.turns or self._limits.persistent) and error is loss:
                self.listener.on_error(loss)  # a device may be waiting for an answer that is now lost
        else:
            self._finish(error)

    def _cause(self, loss: ProviderError) -> ProviderError:
        """The error that the provider sent just before it hung up, if it sent one."""
        last, self._error = self._error, None
        return last[1] if last is not None and time.monotonic() - last[0] < GOODBYE_S else loss

    def _on_ended(self, ended: Ended) -> None:
        self.touch()
        self.responses.ended(ended, self.link.log_id)

    def _check_idle(self) -> None:
        if self.responses or self.owes_reply:
            self.touch()
        if (left := self._active_at + self._limits.idle_s - time.monotonic()) > 0:
            self._idle.set(left, self._check_idle)
        else:
            self.rest()
