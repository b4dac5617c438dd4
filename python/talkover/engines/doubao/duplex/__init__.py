"""Doubao Realtime Duplex: a speech-to-speech model that listens while it speaks."""

from talkover.engines.base import Brief, Conversation, Engine, Listener
from talkover.engines.doubao.duplex import wire
from talkover.engines.doubao.duplex.auth import Credentials
from talkover.engines.doubao.duplex.config import DuplexConfig
from talkover.engines.doubao.duplex.conversation import DuplexConversation
from talkover.stream.endpoint import Endpoint
from talkover.stream.line import Line

__all__ = ["Duplex", "DuplexConfig"]


class Duplex(Engine):
    """Its audio stays on the shards in both directions."""

    relays = True
    calls_tools = True

    def __init__(self, config: DuplexConfig) -> None:
        self.instructions = config.instructions
        self._config = config
        self._endpoint = Endpoint(config.endpoint)
        self._dialect = wire.dialect(config)
        self._credentials = Credentials(config)

    async def start(self) -> None:
        self._credentials.forms()
        _ = self._endpoint.tls  # reads the trusted roots now, and not during a call

    def open(self, line: Line, brief: Brief, listener: Listener) -> Conversation:
        return DuplexConversation(
            line, brief, listener, self._config, self._endpoint, self._dialect, self._credentials
        )
