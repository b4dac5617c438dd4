"""The session's part in a pause. The shard makes it, and ends it by itself if nobody else does."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, Literal

from talkover._core import Ended
from talkover.session.base import Session
from talkover.session.gate import Hold
from talkover.session.replies import Reply


class Overlap:
    """Implements `engines.base.Playback`."""

    __slots__ = ("_session",)

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def is_playing(self) -> bool:
        return bool(self._session.replies)

    def judged(self) -> None:
        self._session.line.speech_judged()

    def stopped(self) -> Coroutine[Any, Any, None]:
        return self._until_ended(self._session.replies.own())

    async def _until_ended(self, cut: list[Reply]) -> None:
        handlers, ended = self._session.line.ended_handlers, asyncio.Event()

        def on_ended(_: Ended) -> None:
            ended.set()

        handlers.append(on_ended)
        try:
            while any(reply.sent is None for reply in cut):
                await ended.wait()
                ended.clear()
        finally:
            handlers.remove(on_ended)

    def on_step(self, step: Literal["pause", "yield", "resume"]) -> None:
        session = self._session
        if step == "pause":
            session.gate.hold(Hold.OVERLAP, time.monotonic())
        elif step == "yield":
            session.gate.interrupt()
            session.conversation.talked_over()
        else:
            session.gate.release(Hold.OVERLAP)
        session.changed()
