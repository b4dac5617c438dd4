"""What the services that follow a script have in common: their options, turns and idle limit."""

import asyncio
from abc import abstractmethod
from collections import Counter
from collections.abc import Coroutine
from time import monotonic
from typing import Any, Unpack

from websockets.asyncio.server import ServerConnection

from talkover.testing.hearing import Heard, Hearing
from talkover.testing.options import Auth, Failure, Timing
from talkover.testing.script import Answer, Reply, Script, Turn
from talkover.testing.session import Session
from talkover.testing.simulator import S, Serving, Simulator

STREAMING = 0.5  # real s since its last message within which a client counts as streaming through a skip


class Scripting(Serving, total=False):
    automatic: bool
    auth: Auth | None
    timing: Timing | None


class ScriptedSimulator(Simulator[S]):
    """Each utterance, in whichever session, takes the next turn of `script`; then come numbered ones.

    The options are attributes, and a change to one applies to later connections.
    """

    def __init__(
        self,
        script: Script = (),
        *,
        automatic: bool = True,
        auth: Auth | None = None,
        timing: Timing | None = None,
        **serving: Unpack[Serving],
    ) -> None:
        super().__init__(**serving)
        self.automatic = automatic
        self.auth = auth or Auth()
        self.timing = timing or Timing()
        self._script = script if callable(script) else iter(script)

    def next_turn(self, session: S) -> Turn:
        if callable(self._script):
            return self._script(session)
        return next(self._script, Turn(f"Utterance {session.turns}.", f"This is reply {session.turns}."))


class ScriptedSession(Session):
    """With `automatic` off it still checks, records, opens and closes; the rest is left to the test."""

    def __init__(self, simulator: ScriptedSimulator[Any], socket: ServerConnection, idle: float) -> None:
        super().__init__(simulator, socket)
        self.automatic = simulator.automatic
        self.timing = simulator.timing
        self.idle = idle
        self.hearing = Hearing(self.next_turn, 16_000, self.timing.end_of_turn)
        self._scripted = simulator
        self._ids: Counter[str] = Counter()
        self._speaking: asyncio.Task[None] | None = None
        self._touch()

    @abstractmethod
    async def on_heard(self, heard: Heard) -> None:
        """Tell the client of a step in an utterance."""

    def left(self) -> None:
        """A client may simply hang up, unless its service says otherwise."""

    async def hear(self, heard: str | Turn) -> None:
        """Act as if the user had said something. Returns once the transcript is sent."""
        for step in self.hearing.pretend(Turn(heard) if isinstance(heard, str) else heard):
            await self.on_heard(step)

    def next_turn(self) -> Turn:
        self.turns += 1
        return self._scripted.next_turn(self)

    def new_id(self, kind: str) -> str:
        self._ids[kind] += 1
        return f"{kind}_{self._ids[kind]}"

    async def _listen(self, pcm: bytes) -> None:
        if self.automatic:
            for heard in self.hearing.feed(pcm):
                await self.on_heard(heard)

    async def _commit(self) -> None:
        for heard in self.hearing.commit():
            await self.on_heard(heard)

    def _resolve(self, answer: Answer) -> Reply | Failure | None:
        while callable(answer):
            answer = answer(self)
        return Reply(answer) if isinstance(answer, str) else answer

    def _speak(self, work: Coroutine[Any, Any, None]) -> "asyncio.Future[Any]":
        """Cut off the reply in progress and begin another. The result ends when that is sent or cut off."""
        self._hush()
        self._speaking = self.spawn(work)
        return asyncio.gather(self._speaking, return_exceptions=True)

    def _hush(self) -> None:
        if self._speaking and self._speaking is not asyncio.current_task():
            self._speaking.cancel()

    def _touch(self) -> None:
        self._touched = self.clock.now(), monotonic()

    def _is_idle(self) -> bool:
        """True once for each time that the idle limit runs out."""
        on_clock, real = self._touched
        if self.clock.now() - on_clock < self.idle:
            return False
        if min(monotonic() - real, self.clock.steady_for()) < min(self.idle, STREAMING):
            return False
        self._touch()
        return True
