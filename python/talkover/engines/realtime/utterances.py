"""What a provider recognises, as `transcript` routes that each end exactly once."""

from talkover.engines.realtime.conversation import RealtimeConversation
from talkover.stream.chunk import TEXT, Chunk

_MAX_OPEN = 16
"""Utterances that may await their final text. One more ends the oldest."""


class Utterances:
    """`key` is the provider's id for an utterance, where several can be open. Any event opens its own."""

    __slots__ = ("_conversation", "_count", "_open")

    def __init__(self, conversation: RealtimeConversation) -> None:
        self._conversation = conversation
        self._open: dict[str, tuple[str, str]] = {}
        """Each one's route, and its text so far."""
        self._count = 0

    def __contains__(self, key: str) -> bool:
        return key in self._open

    def begin(self, key: str = "") -> tuple[str, str]:
        if key not in self._open:
            if len(self._open) == _MAX_OPEN:
                self.end(key=next(iter(self._open)))
            self._count += 1
            self._open[key] = (route := f"{self._conversation.namespace}:input:{self._count}", "")
            self._conversation.touch()
            self._conversation.listener.on_chunk(Chunk(route, "user", "transcript", "", TEXT, bos=True))
        return self._open[key]

    def guess(self, text: str, key: str = "") -> None:
        """`text` replaces the last guess."""
        route, last = self.begin(key)
        if text and text != last:
            self._open[key] = (route, text)
            self._conversation.listener.on_chunk(Chunk(route, "user", "transcript", text, TEXT))

    def extend(self, delta: str, key: str = "") -> None:
        self.guess(self.begin(key)[1] + delta, key)

    def end(self, text: str = "", key: str = "", error: str | None = None) -> str:
        """Without `text` the last guess stands. Returns the final text."""
        route, last = self.begin(key)
        del self._open[key]
        text = "" if error else text or last
        self._conversation.listener.on_chunk(
            Chunk(route, "user", "transcript", text, TEXT, eos=True, error=error)
        )
        return text

    def fail_all(self, error: str) -> None:
        for key in list(self._open):
            self.end(key=key, error=error)
