"""The Duplex service: its address, its accounts, its script and the dialogues it remembers."""

from functools import lru_cache
from http import HTTPStatus
from typing import Unpack

from websockets.asyncio.server import ServerConnection
from websockets.datastructures import Headers

from talkover.testing.duplex.history import History
from talkover.testing.duplex.options import Auth, Limits, Quirks, Timing
from talkover.testing.duplex.script import Script, Turn
from talkover.testing.duplex.session import DuplexSession
from talkover.testing.simulator import Serving, Simulator

DIALOGUES = 1024  # kept for resuming by session id, so that a long run stays bounded


class DuplexSimulator(Simulator[DuplexSession]):
    """Doubao Realtime Duplex on loopback.

    Each utterance, in whichever session, takes the next turn of `script`; after the last come numbered ones.
    The options are attributes, and a change to one applies to later connections.
    """

    path = "/api/v3/duplex/realtime/dialogue"
    log_id_header = "X-Tt-Logid"

    def __init__(
        self,
        script: Script = (),
        *,
        automatic: bool = True,
        auth: Auth | None = None,
        quirks: Quirks | None = None,
        timing: Timing | None = None,
        limits: Limits | None = None,
        **serving: Unpack[Serving],
    ) -> None:
        super().__init__(**serving)
        self.automatic = automatic
        self.auth = auth or Auth()
        self.quirks = quirks or Quirks()
        self.timing = timing or Timing()
        self.limits = limits or Limits()
        self.dialogue = lru_cache(DIALOGUES)(lambda session_id: History())
        self._script = script if callable(script) else iter(script)

    def authorize(self, headers: Headers) -> HTTPStatus | None:
        return self.auth.refusal(headers)

    def open(self, socket: ServerConnection) -> DuplexSession:
        return DuplexSession(self, socket)

    def next_turn(self, session: DuplexSession) -> Turn:
        if callable(self._script):
            return self._script(session)
        return next(self._script, Turn(f"Utterance {session.turns}.", f"This is reply {session.turns}."))
