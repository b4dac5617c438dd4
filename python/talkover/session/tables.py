"""The manual and vad modes, as the life of one turn.

Each table maps a state and an event to the next state and to what `TurnSession` then does. A pair
that is not listed changes nothing. `finish` sends the turn's one ending, and is on every way from
an open state to DONE or CUT.
"""

from enum import Enum, auto
from typing import TypeAlias


class State(Enum):
    NEW = auto()
    """The device has not used this id."""
    LISTENING = auto()
    """The microphone is watched, and nobody has spoken."""
    RECORDING = auto()
    """The microphone goes to the engine."""
    TYPING = auto()
    SENDING = auto()
    """The input is whole, and on its way to the engine."""
    ANSWERING = auto()
    DONE = auto()
    CUT = auto()
    """Ended while the device was still sending. The rest of that input is void."""


class Event(Enum):
    # From the device
    START = auto()
    STOP = auto()
    AUDIO = auto()
    TEXT = auto()
    SPEAK = auto()
    END = auto()
    # From the voice detector
    SPEECH_BEGAN = auto()
    SPEECH_ENDED = auto()
    # From the session
    DELIVERED = auto()
    """The engine has all of the input."""
    ANSWERED = auto()
    """The reply is over, or there will be none."""
    CANCEL = auto()


Table: TypeAlias = dict[State, dict[Event, tuple[State, tuple[str, ...]]]]

S, E = State, Event

_WRITTEN = {
    E.TEXT: (S.TYPING, ("supersede", "type")),
    E.SPEAK: (S.SENDING, ("supersede", "dictate", "submit")),
}
_BOTH: Table = {
    S.TYPING: {
        E.TEXT: (S.TYPING, ("type",)),
        E.END: (S.SENDING, ("submit",)),
        E.CANCEL: (S.CUT, ("finish",)),
    },
    S.SENDING: {
        E.DELIVERED: (S.ANSWERING, ("answer",)),
        E.CANCEL: (S.DONE, ("silence", "finish")),
    },
    S.ANSWERING: {
        E.ANSWERED: (S.DONE, ("finish",)),
        E.CANCEL: (S.DONE, ("silence", "finish")),
    },
}

_MANUAL_OPENING = {
    **_WRITTEN,
    E.AUDIO: (S.RECORDING, ("supersede", "open_mic", "begin")),
}
MANUAL: Table = {
    **_BOTH,
    S.NEW: {
        **_MANUAL_OPENING,
        E.START: (S.NEW, ("supersede",)),
        E.END: (S.DONE, ("finish",)),
    },
    S.RECORDING: {
        E.END: (S.SENDING, ("close_mic", "submit")),
        E.CANCEL: (S.CUT, ("close_mic", "silence", "finish")),
    },
    # A device that uses an id again means a new turn.
    S.DONE: {**_MANUAL_OPENING, E.START: (S.DONE, ("supersede",))},
    S.CUT: {E.END: (S.DONE, ())},
}

_VAD_START = (S.LISTENING, ("interrupt_if_meant", "watch"))
_NOTHING_SAID = (S.DONE, ("close_mic", "stopped", "finish"))
_SAID = (S.SENDING, ("close_mic", "stopped", "submit"))
_TYPED_INSTEAD = {event: (state, ("close_mic", *actions)) for event, (state, actions) in _WRITTEN.items()}
VAD: Table = {
    **_BOTH,
    S.NEW: {
        **_WRITTEN,
        E.START: _VAD_START,
        E.AUDIO: (S.LISTENING, ("watch",)),
    },
    S.LISTENING: {
        **_TYPED_INSTEAD,
        E.START: _VAD_START,
        E.SPEECH_BEGAN: (S.RECORDING, ("detecting", "begin")),
        E.STOP: _NOTHING_SAID,
        E.END: _NOTHING_SAID,
        E.CANCEL: (S.DONE, ("close_mic", "finish")),
    },
    S.RECORDING: {
        E.SPEECH_ENDED: _SAID,
        E.STOP: _SAID,
        E.END: _SAID,
        E.CANCEL: (S.DONE, ("close_mic", "silence", "finish")),
    },
    S.DONE: {**_WRITTEN, E.START: _VAD_START},
    S.CUT: {E.END: (S.DONE, ())},
}
