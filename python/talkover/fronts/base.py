"""What every front shares: a call's life from its socket to its session, and what it needs of the gateway."""

import asyncio
import logging
from abc import ABC, abstractmethod
from typing import Literal, Protocol

from talkover import metrics
from talkover.errors import InputError, TalkoverError
from talkover.session import Caller, Packet, Session, SessionSettings
from talkover.stream.line import Alarm, Line

logger = logging.getLogger(__name__)


class FrontSettings(SessionSettings, Protocol):
    @property
    def auth_timeout_s(self) -> float: ...
    @property
    def idle_timeout_s(self) -> float: ...
    @property
    def opus_form(self) -> Literal["big-endian", "little-endian", "bare"]: ...
    @property
    def opus_complexity(self) -> int | None: ...


class Host(Protocol):
    """The gateway."""

    @property
    def settings(self) -> FrontSettings: ...

    async def admit(self, call: "FrontCall", token: str) -> Caller:
        """The token's character. Raises `InputError` with what to tell the device."""

    def leave(self, call: "FrontCall") -> None: ...


class FrontCall(ABC):
    """One device's connection. However it ends, its session and line are closed, or else parked."""

    subtitles = False

    def __init__(self, line: Line, host: Host) -> None:
        self.line = line
        self.host = host
        self.npcid: str | None = None
        self.session: Session | None = None
        self.alarm = Alarm(line)
        self._setup: asyncio.Task[None] | None = None
        self._ending = False
        self._closing = False
        line.on_device_closed = self._on_device_closed
        line.on_crash = self._on_crash
        self.alarm.set(host.settings.auth_timeout_s, lambda: self.end("auth timeout"))

    @abstractmethod
    def tell_error(self, reason: str) -> None:
        """Tell the device why its call is ending."""

    @abstractmethod
    async def set_up(self, caller: Caller) -> None:
        """Make `session` and start it."""

    @abstractmethod
    def ending(self, turn: bytes) -> Packet: ...

    def finished(self, turn: bytes) -> None:
        self.line.send(*self.ending(turn))

    def begin(self, token: str) -> None:
        """The device has presented its token."""
        self.alarm.clear()
        self._setup = self.line.spawn(self._begin(token))

    def end(self, reason: str | None = None) -> None:
        """Close the connection, after telling the device `reason`."""
        if not self._ending:
            self._ending = True
            if reason is not None:
                logger.info("refused: %s", reason, extra=self.line.context)
                metrics.refusals.labels(reason.partition(":")[0]).inc()
                self.tell_error(reason)
            self.line.close_device()

    def hang_up(self, error: TalkoverError | None) -> None:
        if error is not None:
            logger.warning("lost the engine: %s", error, extra=self.line.context)
            metrics.count_error(error)
        self.end(None if error is None else f"engine unavailable: {error}")

    async def _begin(self, token: str) -> None:
        try:
            await self.set_up(await self.host.admit(self, token))
        except InputError as refusal:
            self.end(str(refusal))
        except TalkoverError as error:
            self.hang_up(error)

    def _on_crash(self) -> None:
        self.end("internal error")

    def _on_device_closed(self, reason: str, discarded: int, concealed: int, dropped: int) -> None:
        if self._closing:
            return
        self._ending = self._closing = True
        self.alarm.clear()
        losses = {"stray bytes": discarded, "corrupt packets": concealed, "bytes of audio dropped": dropped}
        lost = "".join(f"; {count} {what}" for what, count in losses.items() if count)
        level = logging.INFO if self.session else logging.DEBUG
        logger.log(level, "call ended: %s%s", reason, lost, extra=self.line.context)
        for what, count in losses.items():
            metrics.drops.labels(what).inc(count)
        self.line.spawn(self._close())

    async def _close(self) -> None:
        parked = False
        try:
            if self._setup is not None and self._setup.cancel():
                await asyncio.wait([self._setup])
            if self.session is not None and not (parked := self.session.park()):
                await self.session.aclose()
        except Exception:
            logger.exception("the call did not close cleanly", extra=self.line.context)
        finally:
            self.host.leave(self)
            if not parked:
                self.line.release()
