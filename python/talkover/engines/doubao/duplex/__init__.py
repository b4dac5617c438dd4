"""Doubao Realtime Duplex: a speech-to-speech model that listens while it speaks."""

from talkover.engines.base import Brief, Listener, Tools
from talkover.engines.doubao.client import default_dials_per_minute
from talkover.engines.doubao.duplex import wire
from talkover.engines.doubao.duplex.auth import Credentials
from talkover.engines.doubao.duplex.config import DuplexConfig
from talkover.engines.doubao.duplex.conversation import DuplexConversation
from talkover.engines.realtime.adapter import RealtimeAdapter
from talkover.stream.endpoint import Endpoint
from talkover.stream.line import Line

__all__ = ["Duplex", "DuplexConfig"]


class Duplex(RealtimeAdapter):
    """Its audio stays on the shards in both directions."""

    relays = True
    calls_tools = True

    def __init__(
        self, config: DuplexConfig | None = None, *, tools: Tools | None = None, output: str | None = None
    ) -> None:
        config = config or DuplexConfig.model_validate({})
        super().__init__(wire.OUTPUT_RATE, config.response_timeout_ms, output, tools)
        self.instructions = config.instructions
        self._config = config
        dials = config.dials_per_minute or default_dials_per_minute(config.endpoint)
        self._endpoint = Endpoint(config.endpoint, dials)
        self._dialect = wire.dialect(config)
        self._credentials = Credentials(config)

    async def start(self) -> None:
        self._credentials.forms()
        _ = self._endpoint.tls  # reads the trusted roots now, and not during a call

    def open(self, line: Line, brief: Brief, listener: Listener) -> DuplexConversation:
        return DuplexConversation(
            line, brief, listener, self._config, self._endpoint, self._dialect, self._credentials
        )
