"""The OpenAI Realtime service: its address and its accounts."""

import json
import math
from http import HTTPStatus
from typing import Unpack

from websockets.asyncio.server import ServerConnection
from websockets.datastructures import Headers

from talkover.testing.openai.session import OpenAISession
from talkover.testing.openai.wire import OpenAIQuirks
from talkover.testing.script import Script
from talkover.testing.scripted import ScriptedSimulator, Scripting


class OpenAISimulator(ScriptedSimulator[OpenAISession]):
    """OpenAI Realtime on loopback. With `idle`, it hangs up after that many seconds without audio."""

    path = "/v1/realtime"
    log_id_header = "X-Request-Id"

    def __init__(
        self,
        script: Script = (),
        *,
        quirks: OpenAIQuirks | None = None,
        idle: float = math.inf,
        **options: Unpack[Scripting],
    ) -> None:
        super().__init__(script, **options)
        self.quirks = quirks or OpenAIQuirks()
        self.idle = idle

    def authorize(self, headers: Headers) -> HTTPStatus | None:
        scheme, _, key = ",".join(headers.get_all("Authorization")).partition(" ")
        if scheme != "Bearer" or not key or self.auth.key not in (None, key):
            return HTTPStatus.UNAUTHORIZED
        if "OpenAI-Beta" in headers and not self.quirks.beta_names:
            return HTTPStatus.BAD_REQUEST
        return None if self.auth.enabled else HTTPStatus.FORBIDDEN

    def explain(self, status: HTTPStatus, headers: Headers) -> str:
        return json.dumps({"error": {"type": "invalid_request_error", "message": status.phrase}})

    def open(self, socket: ServerConnection) -> OpenAISession:
        return OpenAISession(self, socket)
