"""OpenAI Realtime as an upstream: a speech-to-speech model with tools, which also reads text."""

import os
from urllib.parse import urlencode

from talkover.engines.base import Brief, Listener, Tools
from talkover.engines.openai.realtime import wire
from talkover.engines.openai.realtime.config import OpenAIRealtimeConfig
from talkover.engines.openai.realtime.conversation import OpenAIConversation
from talkover.engines.realtime.adapter import RealtimeAdapter
from talkover.errors import ConfigError, ProviderError
from talkover.stream.endpoint import Endpoint
from talkover.stream.line import Line
from talkover.stream.link import Link

__all__ = ["OpenAIRealtime", "OpenAIRealtimeConfig"]


class OpenAIRealtime(RealtimeAdapter):
    """After a barge-in the model remembers only what was heard of its reply."""

    reads_text = True
    relays = True
    calls_tools = True

    def __init__(
        self,
        config: OpenAIRealtimeConfig | None = None,
        *,
        tools: Tools | None = None,
        output: str | None = None,
    ) -> None:
        self._config = config = config or OpenAIRealtimeConfig()
        super().__init__(wire.RATE, config.response_timeout_ms, output, tools)
        self.instructions = config.instructions
        query = "" if "?" in config.endpoint else f"?{urlencode({'model': config.model})}"
        self._endpoint = Endpoint(config.endpoint + query, config.dials_per_minute)
        self._dialects = {turns: wire.dialect(config, turns) for turns in (False, True)}

    async def start(self) -> None:
        self._headers()
        _ = self._endpoint.tls  # reads the trusted roots now, and not during a call

    def open(self, line: Line, brief: Brief, listener: Listener) -> OpenAIConversation:
        return OpenAIConversation(line, brief, listener, self._config, self._connect)

    async def _connect(self, link: Link, turns: bool) -> None:
        try:
            await link.open(self._endpoint, self._dialects[turns], self._headers(), wire.LOG_ID_HEADER)
        except ProviderError as error:
            if error.code == "401":
                error.message = f"{self._endpoint} refused the key in {self._config.api_key_env}"
            raise

    def _headers(self) -> dict[str, str]:
        if not (key := os.environ.get(name := self._config.api_key_env, "").strip()):
            raise ConfigError(f"OpenAI Realtime needs a key in the environment variable {name}")
        return {"Authorization": f"Bearer {key}"}
