"""The Duplex service: its address, its accounts, its script and the dialogues it remembers."""

from functools import lru_cache
from http import HTTPStatus
from typing import Unpack

from websockets.asyncio.server import ServerConnection
from websockets.datastructures import Headers

from talkover.testing.duplex.history import History
from talkover.testing.duplex.options import Limits, Quirks
from talkover.testing.duplex.session import DuplexSession
from talkover.testing.script import Script
from talkover.testing.scripted import ScriptedSimulator, Scripting

DIALOGUES = 1024  # kept for resuming by session id, so that a long run stays bounded


class DuplexSimulator(ScriptedSimulator[DuplexSession]):
    """Doubao Realtime Duplex on loopback."""

    path = "/api/v3/duplex/realtime/dialogue"
    log_id_header = "X-Tt-Logid"

    def __init__(
        self,
        script: Script = (),
        *,
        quirks: Quirks | None = None,
        limits: Limits | None = None,
        **options: Unpack[Scripting],
    ) -> None:
        super().__init__(script, **options)
        self.quirks = quirks or Quirks()
        self.limits = limits or Limits()
        self.dialogue = lru_cache(DIALOGUES)(lambda session_id: History())

    def authorize(self, headers: Headers) -> HTTPStatus | None:
        return self.auth.refusal(headers)

    def open(self, socket: ServerConnection) -> DuplexSession:
        return DuplexSession(self, socket)
