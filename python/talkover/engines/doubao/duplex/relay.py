"""For a speech shell: only text that we committed is heard, and never the model's own answer."""

from talkover.stream.line import Line

_OURS = ("chat_tts_text", "external_rag")


class Relay:
    """The shard holds every reply until it is admitted.

    The model's answer is not cancelled. A cancel names no reply, so it could hit our own speech, and
    the stale audio after it has no id. Our commit cuts that answer off; otherwise it is dropped once whole.
    """

    __slots__ = ("_admits", "_line", "_ours", "_written")

    def __init__(self, line: Line, admits: bool) -> None:
        self._line = line
        self._admits = admits
        """False where the session admits the replies that it is shown."""
        self._ours = self._written = 0
        line.hold_replies(True)

    def passes(self, segment: int, kind: str, tts_type: str, saying: bool) -> bool:
        """Whether an event of a reply goes on to the session."""
        if kind.startswith("response.output_text."):
            self._written = segment
            return False
        # The vendor's examples leave the type empty. Then ours is the awaited reply that has no text.
        untyped = not tts_type and saying and segment != self._written
        if kind == "response.output_audio.started" and (tts_type in _OURS or untyped):
            self._ours = segment
            if self._admits:
                self._line.admit(segment)
        elif kind == "response.output_audio.done" and segment != self._ours:
            self._line.retire(segment)
        return segment == self._ours
