"""Taking the floor: waiting for a free moment, starting a reply, and learning what became of it."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from talkover.session.replies import Reply
from talkover.stream.line import Alarm

if TYPE_CHECKING:
    from talkover.session.base import Session

RECHECK_S = 0.2
"""While something waits, for the holds that lapse with no event. It is short beside their seconds."""


@dataclass(slots=True)
class Attempt:
    """One try at saying something."""

    interruptions: int
    replies: list[Reply] = field(default_factory=list)
    """More than one if the provider took a pause in the trigger for its end."""
    lead_in: int = 0
    """Samples at the head of a reply that do not count as heard if it is cut there."""

    @property
    def heard(self) -> bool:
        """Known once it is over."""
        return any((reply.sent or 0) > (self.lead_in if reply.retired else 0) for reply in self.replies)

    @property
    def over(self) -> bool:
        return all(reply.sent is not None for reply in self.replies)

    @property
    def received(self) -> bool:
        """The engine is through with it, though it may still be playing."""
        return all(reply.complete or reply.sent is not None for reply in self.replies)


class Floor:
    def __init__(self, session: "Session", patience_s: float) -> None:
        self._session = session
        self._patience_s = patience_s
        self._changed = asyncio.Event()
        self.attempt: Attempt | None = None
        """The one that a new reply belongs to."""

    @property
    def is_quiet(self) -> bool:
        """The user has stopped, and no other reply is about to begin."""
        session = self._session
        waiting = self.attempt is not None or session.conversation.owes_reply
        return session.may_speak and not waiting and session.gate.is_open(time.monotonic(), self._patience_s)

    @property
    def is_free(self) -> bool:
        """Nor is any arriving or playing."""
        return self.is_quiet and not self._session.replies

    def changed(self) -> None:
        self._changed.set()
        self._changed.clear()

    def on_reply(self, reply: Reply) -> None:
        if self.attempt is not None and not self.was_interrupted(self.attempt):
            self.attempt.replies.append(reply)

    def was_interrupted(self, attempt: Attempt) -> bool:
        return attempt.interruptions != self._session.gate.interruptions

    def take(self) -> Attempt:
        """The engine is about to be asked for a reply. `await_reply` must follow."""
        self._session.open_turn()
        self.attempt = Attempt(self._session.gate.interruptions)
        return self.attempt

    async def await_reply(self, attempt: Attempt) -> None:
        """Wait until it begins, the user speaks instead, or it is too late."""
        if not await self.until(lambda: attempt.replies or self.was_interrupted(attempt), self._patience_s):
            self._session.conversation.interrupt()
        self.give_back()

    def give_back(self) -> None:
        self.attempt = None
        self.changed()

    async def until(self, condition: Callable[[], object], timeout_s: float = math.inf) -> bool:
        """Look after every change of the call's state. Says whether `condition` came true in time."""
        alarm, deadline = Alarm(self._session.line), time.monotonic() + timeout_s
        try:
            while not condition():
                if (left := deadline - time.monotonic()) <= 0:
                    return False
                alarm.set(min(left, RECHECK_S), self.changed)
                await self._changed.wait()
        finally:
            alarm.clear()
        return True
