"""An agent's text that has yet to be voiced."""

from collections import deque

from talkover.stream.text import Sentences, Speakable

_STOPS = tuple(".!?。！？…")
SENTENCE_LULL_S = 0.25
"""A sentence that the agent adds nothing to for this long is whole. A model's tokens come far faster."""
FRAGMENT_LULL_S = 1.5
"""The same for text with no full stop, which is more likely a stream that has stalled."""


class Script:
    """Streamed text comes out in whole sentences. A message is whole at once, and has a line to itself."""

    def __init__(self) -> None:
        self._sentences = Sentences()
        self._speakable = Speakable()
        self._ready: deque[str] = deque()
        self._last = ""

    def __bool__(self) -> bool:
        """Something is ready to be said."""
        return bool(self._ready)

    @property
    def patience_s(self) -> float:
        """How long to wait for more text before `flush`."""
        return SENTENCE_LULL_S if self._last.endswith(_STOPS) else FRAGMENT_LULL_S

    def write(self, text: str) -> None:
        self._last = text.rstrip() or self._last
        for sentence in self._sentences.feed(text):
            self._queue(sentence)

    def flush(self) -> None:
        self._queue(self._sentences.flush())

    def add(self, message: str) -> None:
        """End the text so far, and queue `message` after it."""
        self.flush()
        self._speakable = Speakable()
        if self._ready:
            self._ready[-1] = self._ready[-1].rstrip() + "\n"
        self._queue(message + "\n")

    def take(self, limit: int) -> str:
        """Whole pieces, up to `limit` characters but at least one."""
        text = self._ready.popleft()
        while self._ready and len(text) + len(self._ready[0]) <= limit:
            text += self._ready.popleft()
        return text.strip()

    def take_all(self) -> str:
        """Everything, as it was written, with any unfinished sentence."""
        text = "".join(self._ready) + self._sentences.flush()
        self._ready.clear()
        return text

    def put_back(self, texts: list[str]) -> None:
        self._ready.extendleft(text + "\n" for text in reversed(texts))

    def clear(self) -> None:
        """Forget what is ready. An unfinished sentence stays, since its end is still to come."""
        self._ready.clear()

    def _queue(self, piece: str) -> None:
        # A voice given only code or punctuation makes no sound, and its reply would be waited for.
        if self._speakable.clean(piece):
            self._ready.append(piece)
