"""A provider's replies as `assistant` routes. The shard has sorted their events into segments."""

from dataclasses import dataclass

from talkover._core import Ended
from talkover.engines.base import Listener, Message
from talkover.errors import ProviderError
from talkover.stream.chunk import INTERRUPTED, TEXT, Chunk, pcm_mime

MAX_TEXT = 64 * 1024
"""Bytes of UTF-8 kept of one reply."""


@dataclass(slots=True)
class _Response:
    id: str
    text: str = ""
    room: int = MAX_TEXT
    text_begun: bool = False
    text_done: bool = False
    voiced: bool = False
    """Audio of it went to Python, and so not through playout."""


class Responses:
    """Each route is announced by its first event and ends exactly once, when playout is through with it."""

    __slots__ = ("_last_id", "_listener", "_open", "_voice", "namespace")

    def __init__(self, listener: Listener, voice: str) -> None:
        self.namespace = ""
        """Goes before each id, and is new for each connection."""
        self._listener = listener
        self._voice = voice
        self._open: dict[int, _Response] = {}
        self._last_id: tuple[str, str | None] | None = None

    def __bool__(self) -> bool:
        """Some reply is arriving or playing."""
        return bool(self._open)

    def playing(self) -> list[Message]:
        """The replies that will enter the history only when playout is through with them."""
        return [Message("model", response.text) for response in self._open.values() if response.text.strip()]

    def get(self, segment: int) -> _Response | None:
        return self._open.get(segment)

    def announce(self, segment: int, raw_id: str | None) -> _Response:
        if (response := self._open.get(segment)) is None:
            full_id = (self.namespace, raw_id)
            name = raw_id if raw_id and full_id != self._last_id else f"local-{segment}"
            self._last_id = full_id
            response = self._open[segment] = _Response(f"{self.namespace}:response:{name}")
            self._listener.on_chunk(Chunk(response.id, "model", "assistant", bos=True, segment=segment))
        return response

    def audio_started(self, segment: int, raw_id: str | None, rate: int) -> None:
        stream_id = self.announce(segment, raw_id).id
        self._listener.on_chunk(
            Chunk(stream_id, "model", "assistant", b"", pcm_mime(rate), True, segment=segment)
        )

    def text(self, segment: int, raw_id: str | None, delta: str, done: bool = False) -> None:
        response = self.announce(segment, raw_id)
        if not response.text_done:
            kept = delta.encode()[: response.room]
            response.room -= len(kept)
            delta = kept.decode(errors="ignore")
            bos, response.text_begun, response.text_done = not response.text_begun, True, done
            response.text += delta
            self._listener.on_chunk(
                Chunk(response.id, "model", "assistant", delta, TEXT, bos, done, segment=segment)
            )

    def final_text(self, segment: int, raw_id: str | None, text: str) -> None:
        """Ends the text with whatever of `text` the deltas left out."""
        so_far = self.announce(segment, raw_id).text
        self.text(segment, raw_id, text[len(so_far) :] if text.startswith(so_far) else "", done=True)

    def ended(self, ended: Ended, log_id: str | None) -> None:
        if response := self._open.pop(ended.segment, None):
            if ended.outcome == "played" and not (ended.received or response.voiced):
                message = f"the reply came without audio; check that the voice {self._voice!r} exists"
                self._listener.on_error(ProviderError(message, log_id=log_id))
            error = None if ended.outcome == "played" else INTERRUPTED
            chunk = Chunk(response.id, "model", "assistant", eos=True, error=error, segment=ended.segment)
            self._listener.on_chunk(chunk)
