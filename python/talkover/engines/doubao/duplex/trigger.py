"""Playing a recording to the model as if the user spoke it, and keeping its transcript from the session."""

import asyncio
from collections import deque
from collections.abc import Callable

from talkover.engines.doubao.duplex import wire
from talkover.engines.doubao.duplex.config import DuplexConfig
from talkover.errors import ProviderError
from talkover.stream.line import Alarm, Line

_LATE_S = 2.0
"""After the commit, in which a first transcript is still taken for the trigger's."""
_HIDDEN_IDS = 16
"""Items whose late events are still recognised."""


class Trigger:
    """Every item first seen during the upload is the trigger's. If none was, the first soon after it is."""

    def __init__(self, line: Line, config: DuplexConfig, on_error: Callable[[ProviderError], None]) -> None:
        self._line = line
        self._config = config
        self._on_error = on_error
        self._alarm = Alarm(line)
        self._on_overflow = line.on_overflow
        self._hidden: deque[str] = deque(maxlen=_HIDDEN_IDS)
        self._over = asyncio.Event()
        self._uploading = self._claiming = self._seen = False
        self._open: str | None = None
        """The hidden item that has not ended. Empty while its id is unknown."""

    @property
    def is_playing(self) -> bool:
        return not self._over.is_set()

    async def play(self, recording: bytes, capacity: int) -> None:
        """Return once it is committed, and its transcript is over or given up on."""
        self._uploading = self._claiming = True
        self._seen, self._open = False, None
        self._over.clear()
        self._line.on_injected = self._on_injected
        self._line.on_overflow = lambda: None  # told once, with its size, when the upload is over
        self._line.allow_barge_in(False)
        self._line.inject(recording, wire.COMMIT, capacity, self._config.end_smooth_window_ms)
        await self._over.wait()

    def hides(self, stage: str, item_id: str) -> bool:
        """Whether a transcript event is the trigger's."""
        if item_id not in self._hidden:
            if stage != "started" and self._open is not None and not (item_id and self._open):
                item_id = item_id or self._open  # one of the two ids was left empty
            elif not self._claiming:
                if stage == "started":
                    self._open = None
                    self.end()
                return False
            if item_id and item_id not in self._hidden:
                self._hidden.append(item_id)
            self._seen, self._open = True, item_id
        if stage in ("completed", "failed") and item_id == self._open:
            self._open = None
        if not self._uploading and not self._over.is_set():
            self._await_transcript()
        return True

    def end(self) -> None:
        """Nothing more is awaited."""
        self._stop_claiming()
        self._uploading, self._line.on_overflow = False, self._on_overflow
        self._alarm.clear()
        self._over.set()

    def _on_injected(self, dropped: int) -> None:
        self._uploading, self._line.on_overflow = False, self._on_overflow
        if dropped:
            self._on_error(ProviderError(f"{dropped // 32} ms of speech were lost while a trigger played"))
        if self._seen:
            self._await_transcript()
        else:
            self._alarm.set(_LATE_S, self.end)

    def _await_transcript(self) -> None:
        if self._open is None:
            self.end()
        elif self._claiming:
            self._stop_claiming()
            self._alarm.set(self._config.response_timeout_ms / 1000, self.end)

    def _stop_claiming(self) -> None:
        if self._claiming:
            self._claiming = False
            self._line.allow_barge_in(True)
