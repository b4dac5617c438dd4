"""When the gateway may speak unasked: never over the user, a reply, or a reply that is about to come."""

import math
from enum import IntEnum, auto


class Hold(IntEnum):
    SPEECH = auto()
    """The user is speaking."""
    OVERLAP = auto()
    """The shard hears a voice that began over a reply. The engine may not."""
    ANSWER = auto()
    """The model has yet to answer the user's last utterance, or to voice the greeting."""
    DEFERRED = auto()
    """Speech that was held back during a trigger is still on its way to the provider."""


class Gate:
    """The holds that only events reveal. Time is passed in, in seconds on any one clock.

    The rest can be read off the call at any moment, and `Floor.is_free` does: replies that arrive or
    play, a tool call and the reply to its result, and a turn of the device's.
    """

    __slots__ = ("_since", "interruptions")

    def __init__(self) -> None:
        self._since: dict[Hold, float] = {}
        self.interruptions = 0
        """How often the user has taken the floor."""

    def hold(self, hold: Hold, now: float) -> None:
        self._since[hold] = now

    def release(self, hold: Hold) -> None:
        self._since.pop(hold, None)

    def interrupt(self) -> None:
        """Whatever reply was expected will not come."""
        self.interruptions += 1
        self.release(Hold.ANSWER)

    def is_open(self, now: float, patience_s: float) -> bool:
        """An answer is awaited for `patience_s`. The other holds always get their own end."""
        return all(
            now - since >= (patience_s if hold is Hold.ANSWER else math.inf)
            for hold, since in self._since.items()
        )
