"""What the simulated model hears and says."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

from talkover.testing.options import Failure


@dataclass(frozen=True)
class Call:
    """A function call. Arguments given as a string go out unchanged, so they may be broken JSON."""

    name: str
    arguments: Mapping[str, Any] | str = ""
    id: str | None = None


@dataclass(frozen=True)
class Reply:
    """One response. Its voice is `audio`, or a tone of `seconds`, or one as long as the text would take."""

    text: str = ""
    _: KW_ONLY
    seconds: float | None = None
    audio: bytes | None = None  # 24 kHz mono PCM16
    calls: Sequence[Call] = ()
    then: "Answer" = "Done."  # what follows once every call has its result
    tts_type: str = "default"
    exit: bool = False  # the user said goodbye; flagged only if the session has `enable_user_query_exit`


Answer: TypeAlias = "str | Reply | Failure | Callable[[Any], Answer] | None"
"""A callable is given the session when the answer is due, and can read its history and tool results."""


@dataclass(frozen=True)
class Turn:
    """What the next utterance is taken to say, whatever its sound, and the answer to it.

    A `stalled` transcript completes only on a commit and a `lost` one never does. A `missed` utterance
    yields no event at all, so it does not interrupt.
    """

    heard: str
    reply: Answer = None
    transcript: Literal["completed", "failed", "stalled", "lost", "missed"] = "completed"


Script: TypeAlias = "Iterable[Turn] | Callable[[Any], Turn]"
