"""The conversation that the service keeps."""

from collections import deque
from dataclasses import dataclass

from talkover.testing.session import Event

ROUNDS = 20  # that the service remembers


@dataclass
class Message:
    id: str
    role: str
    text: str
    known: str | None  # the text as the model knows it, which an edit may fail to reach

    def item(self) -> Event:
        content = [{"type": "input_text", "text": self.text}]
        return {
            "id": self.id,
            "type": "message",
            "status": "completed",
            "role": self.role,
            "content": content,
        }


class History:
    """Rounds of a user's message and what the assistant said to it."""

    def __init__(self) -> None:
        self._rounds: deque[list[Message]] = deque(maxlen=ROUNDS)

    def add(self, id: str, role: str, text: str, *, known: bool = True) -> Message:
        message = Message(id, role, text, text if known else None)
        if role == "user" or not self._rounds:
            self._rounds.append([])
        self._rounds[-1].append(message)
        return message

    def find(self, ids: list[str]) -> list[Message]:
        """The messages with these ids; all of them if there are no ids."""
        return [message for round in self._rounds for message in round if not ids or message.id in ids]

    def delete(self, ids: list[str]) -> list[Message]:
        """Remove and return every round that one of these ids is in."""
        doomed = [round for round in self._rounds if any(message.id in ids for message in round)]
        for round in doomed:
            self._rounds.remove(round)
        return [message for round in doomed for message in round]
