"""Earlier messages, in the form that both of Doubao's speech-to-speech services take."""

from collections.abc import Iterable

from talkover.engines.base import Message

MAX_ROUNDS = 20
"""The services keep no more."""


def dialog_context(history: Iterable[Message]) -> list[dict[str, str]]:
    """Whole rounds only: the service pairs entries by position, and drops all of an odd number."""
    entries: list[dict[str, str]] = []
    for message in history:
        role = "user" if message.role == "user" else "assistant"
        if entries and entries[-1]["role"] == role:
            entries[-1]["text"] += "\n" + message.text
        elif entries or role == "user":
            entries.append({"role": role, "text": message.text})
    return entries[: len(entries) // 2 * 2][-2 * MAX_ROUNDS :]
