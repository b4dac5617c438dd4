"""The connections of one TTS adapter, kept between syntheses to spare each a handshake."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from ssl import SSLContext, create_default_context
from typing import TYPE_CHECKING

from talkover._core import Dialect
from talkover.engines.doubao import envelope
from talkover.engines.doubao.client import Doubao
from talkover.engines.doubao.envelope import Frame
from talkover.engines.doubao.exchange import Exchange
from talkover.errors import ProviderError

if TYPE_CHECKING:
    import httpx

STALE_S = 2.0
"""How long a kept socket gets to start a session. One that a router has forgotten never answers."""

_DIALECT = Dialect(framing="envelope", fills=False)


@cache
def _trusted_roots() -> SSLContext:
    return create_default_context()


class Pool:
    """A socket runs one session at a time, and is kept only after one that ended well."""

    def __init__(self, client: Doubao, resource_id: str, timeout_s: float, idle_s: float) -> None:
        self.client = client
        self.resource_id = resource_id
        self._timeout_s = timeout_s
        self._idle_s = idle_s
        self._idle: dict[Exchange, asyncio.TimerHandle] = {}
        """The newest comes last and is taken first, so that those left over from a peak expire."""
        self._closing: set[asyncio.Task[None]] = set()
        self._http: httpx.AsyncClient | None = None

    @property
    def http(self) -> "httpx.AsyncClient":
        import httpx  # slow to import, and the WebSocket does without it

        self._http = self._http or httpx.AsyncClient(
            verify=_trusted_roots(),
            timeout=self._timeout_s,
            limits=httpx.Limits(max_connections=None, keepalive_expiry=self._idle_s),
            trust_env=self.client.base_url.startswith("https"),  # only TLS goes through a proxy
        )
        return self._http

    async def start(self, request: Callable[[], bytes], on_frame: Callable[[Frame], None]) -> Exchange:
        """A socket with a session on it, to `keep` or close. `request` makes a StartSession for each try."""
        while self._idle:
            exchange, expiry = self._idle.popitem()
            expiry.cancel()
            if exchange.life.done():
                continue
            exchange.on_frame = on_frame
            with suppress(ProviderError, TimeoutError):
                async with exchange.closed_on_error(), asyncio.timeout(min(STALE_S, self._timeout_s)):
                    await exchange.ask(request(), envelope.SESSION_STARTED)
                return exchange
            break
        exchange = Exchange(None, self._timeout_s, on_frame)
        async with exchange.closed_on_error():
            await exchange.open(self.client, "tts", self.resource_id, _DIALECT)
            await exchange.ask(envelope.event(envelope.START_CONNECTION), envelope.CONNECTION_STARTED)
            await exchange.ask(request(), envelope.SESSION_STARTED)
        return exchange

    def keep(self, exchange: Exchange) -> None:
        exchange.on_frame = lambda _: None
        if self._idle_s:
            self._idle[exchange] = asyncio.get_running_loop().call_later(self._idle_s, self._retire, exchange)
        else:
            self._retire(exchange)

    async def aclose(self) -> None:
        """A socket that is in use closes when its session ends."""
        self._idle_s = 0
        for exchange in list(self._idle):
            self._retire(exchange)
        if self._http:
            await self._http.aclose()
        if self._closing:
            await asyncio.wait(self._closing)

    def _retire(self, exchange: Exchange) -> None:
        if expiry := self._idle.pop(exchange, None):
            expiry.cancel()
        if not exchange.life.done():
            exchange.line.tell(envelope.event(envelope.FINISH_CONNECTION))
            exchange.close()
            self._closing.add(exchange.life)
            exchange.life.add_done_callback(self._closing.discard)
