"""The user's utterances as `transcript` routes, with a watchdog for those that the service leaves open."""

from collections import deque
from collections.abc import Callable

from talkover.engines.doubao.duplex import wire
from talkover.engines.doubao.duplex.config import DuplexConfig
from talkover.engines.doubao.history import MAX_ROUNDS
from talkover.errors import ProviderError
from talkover.stream.chunk import TEXT, Chunk
from talkover.stream.line import Alarm, Line

_PAUSE_MARGIN_S = 1.5
"""Past the service's own end-of-turn window. Deltas within one sentence have come 1.4 s apart."""
_AFTER_COMMIT_S = 2.0
"""How long the service gets to finish an utterance that we have committed."""
_ENDED_IDS = 8
"""Utterances whose late events are still recognised."""


class Transcripts:
    """At most one utterance is open, and each ends exactly once."""

    __slots__ = (
        "_alarm", "_committed", "_config", "_count", "_emit", "_ended", "_gave_up", "_id", "_line", "_raw_id",
        "_renamed", "_text", "namespace",
    )  # fmt: skip

    def __init__(self, line: Line, config: DuplexConfig, emit: Callable[[Chunk], None]) -> None:
        self.namespace = ""
        self._line = line
        self._config = config
        self._emit = emit
        self._alarm = Alarm(line)
        self._id = self._raw_id = self._text = ""
        self._committed = self._gave_up = False
        self._count = 0
        self._ended: deque[str] = deque(maxlen=_ENDED_IDS)
        self._renamed: dict[str, str] = {}
        """The service's ids of the routes that had to be named without one."""

    def route(self, raw_id: str) -> str:
        """The route of one of the service's items."""
        renamed = (route for route, known in reversed(self._renamed.items()) if known == raw_id)
        return next(renamed, f"{self.namespace}:input:{raw_id}")

    def item(self, route: str) -> str | None:
        """The service's id of a route, unless it has none in this session."""
        namespace, _, name = route.partition(":input:")
        if namespace != self.namespace:
            return None
        return self._renamed.get(route) if name.startswith("local-") else name

    def follow(self, earlier: "Transcripts") -> None:
        """Go on in the same provider session, so that its routes still name their items."""
        self.namespace, self._count, self._renamed = earlier.namespace, earlier._count, earlier._renamed

    def started(self, raw_id: str) -> None:
        if self._id and raw_id and raw_id == self._raw_id:
            return
        self._end("", "superseded by another utterance")
        self._count += 1
        repeated = not raw_id or raw_id in self._ended
        self._id = f"{self.namespace}:input:{f'local-{self._count}' if repeated else raw_id}"
        self._raw_id, self._text, self._committed, self._gave_up = raw_id, "", False, False
        if repeated:
            self._remember_name()
        self._emit(Chunk(self._id, "user", "transcript", "", TEXT, bos=True))
        self._alarm.set(self._config.transcription_delta_timeout_ms / 1000, self._commit)

    def delta(self, raw_id: str, hypothesis: str) -> None:
        if hypothesis and self._belongs(raw_id):
            self._text = hypothesis
            self._emit(Chunk(self._id, "user", "transcript", hypothesis, TEXT))
            if not self._committed:
                self._alarm.set(self._config.end_smooth_window_ms / 1000 + _PAUSE_MARGIN_S, self._commit)

    def completed(self, raw_id: str, text: str) -> None:
        if self._belongs(raw_id):
            self._end(text or self._text)

    def failed(self, raw_id: str, error: ProviderError) -> None:
        if self._belongs(raw_id):
            self._end("", error.message, error.code)

    def disconnected(self) -> None:
        self._end("", "the provider's session ended")
        self._ended.clear()

    def _belongs(self, raw_id: str) -> bool:
        """Whether an event is the open utterance's. One that had no `started` opens it."""
        if self._id and (not raw_id or raw_id == self._raw_id):
            return True
        if raw_id in self._ended or (not self._id and not raw_id and self._gave_up):
            return False
        if not self._id:
            self.started(raw_id)
        if not self._raw_id:
            self._raw_id = raw_id
            self._remember_name()
        return True

    def _remember_name(self) -> None:
        if self._raw_id:
            self._renamed[self._id] = self._raw_id
        if len(self._renamed) > MAX_ROUNDS:
            del self._renamed[next(iter(self._renamed))]

    def _commit(self) -> None:
        self._committed = True
        self._line.tell(wire.COMMIT)
        self._alarm.set(_AFTER_COMMIT_S, self._give_up)

    def _give_up(self) -> None:
        self._gave_up = True
        self._line.expect_reply()
        self._end(self._text)

    def _end(self, text: str, error: str | None = None, code: str | None = None) -> None:
        if stream_id := self._id:
            self._id = ""
            self._alarm.clear()
            if self._raw_id:
                self._ended.append(self._raw_id)
            self._emit(
                Chunk(stream_id, "user", "transcript", text, TEXT, eos=True, error=error, error_code=code)
            )
