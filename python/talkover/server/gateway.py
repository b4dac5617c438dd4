"""The whole gateway, to run from the command line or inside a program."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, suppress
from functools import partial
from types import TracebackType
from typing import Any, Self, cast

import uvicorn

from talkover.agent.task import Agent
from talkover.engines.base import Engine
from talkover.errors import ConfigError
from talkover.fronts.xiaozhi.bootstrap import OTA_PATH, SOCKET_PATH
from talkover.server.app import make_app
from talkover.server.auth import Keys
from talkover.server.calls import Calls
from talkover.server.characters import page_token
from talkover.server.config import Settings
from talkover.server.desk import TaskDesk, choose_agent, make_plan
from talkover.server.devices import Door
from talkover.server.engines import Engines
from talkover.server.http import Http
from talkover.server.sockets import BACKLOG, Acceptor, Adopt, Upgrade, bind, listen
from talkover.server.store import Store
from talkover.server.tools import open_tools
from talkover.stream.line import Switchboard

logger = logging.getLogger(__name__)

_DRAIN_POLL_S = 0.1


class Gateway:
    """`async with Gateway(settings) as gateway:` serves for as long as the block runs.

    Entering raises `ConfigError` if it cannot, and the ports open last. Leaving ends every call and
    writes their history. `engine` takes the place of the default one that the settings name, and
    `agent` that of theirs.
    `tools` are typed functions, offered beside those of the settings.
    """

    store: Store
    keys: Keys
    calls: Calls
    desk: TaskDesk
    port: int
    tcp_port: int

    def __init__(
        self,
        settings: Settings,
        *,
        engine: Engine | None = None,
        agent: Agent | None = None,
        tools: Iterable[Callable[..., Any]] = (),
    ) -> None:
        self.settings = settings
        self._tools = tools
        self._agent = agent
        self._given_engines = {settings.engine: engine} if engine else {}

    @property
    def url(self) -> str:
        """Where a browser on this machine finds the page and the REST API."""
        return f"http://{self._host}:{self.port}"

    @property
    def ws_url(self) -> str:
        return f"ws://{self._host}:{self.port}/duplex/ws"

    @property
    def tcp_url(self) -> str:
        return f"tcp://{self._host}:{self.tcp_port}"

    @property
    def ota_url(self) -> str:
        """What a xiaozhi device is set to."""
        return f"{self.settings.public_url or self.url}{OTA_PATH}/"

    def devices_link(self) -> str:
        """A link to the page whose holder may admit and revoke devices, until it expires."""
        grant = self.keys.seal("grant", "operator", expires=True)
        return f"{self.settings.public_url or self.url}/#grant={grant}"

    async def page_link(self) -> str:
        """A link to the page that carries its own, expiring access."""
        return f"{self.settings.public_url or self.url}/#token={await page_token(self.store, self.keys)}"

    async def drain(self) -> None:
        """Turn new calls away, and wait up to `drain_timeout_s` for the live ones and their tasks to end."""
        self.calls.draining = True
        self._acceptor.close()
        self.desk.parking.shut()
        logger.info("draining %d calls, for up to %g s", self.calls.live, self.settings.drain_timeout_s)
        with suppress(TimeoutError):
            async with asyncio.timeout(self.settings.drain_timeout_s):
                while self.calls.live or self.desk.is_busy:  # noqa: ASYNC110
                    await asyncio.sleep(_DRAIN_POLL_S)

    async def __aenter__(self) -> Self:
        settings = self.settings
        async with AsyncExitStack() as stack:
            # Reserved first: a port in use should not come to light after a long download.
            http = stack.enter_context(bind(settings.host, settings.port, "port"))
            tcp = stack.enter_context(bind(settings.host, settings.tcp_port, "tcp_port"))
            self.port, self.tcp_port = http.getsockname()[1], tcp.getsockname()[1]
            if self.port == self.tcp_port:
                raise ConfigError(f"port and tcp_port must differ; both are {self.port}")
            self.store = await Store.open(settings)
            stack.push_async_callback(self.store.aclose)
            self.keys = await Keys.shared(settings, self.store)
            tools = await open_tools(settings, self._tools, stack)
            agent = choose_agent(settings, self._agent, stack)
            self.desk = TaskDesk(make_plan(settings, agent), agent, self.store.tasks)
            stack.push_async_callback(self.desk.aclose)
            engines = Engines(settings, self._given_engines, self.desk.plan.mode)
            stack.push_async_callback(engines.aclose)
            await engines.get()

            switchboard = Switchboard(settings.shards or _usable_cores())
            stack.callback(switchboard.close)
            self.calls = Calls(settings, self.store, self.keys, engines, switchboard, tools, self.desk)
            stack.push_async_callback(self.desk.parking.aclose)
            stack.push_async_callback(self.calls.aclose)
            stack.callback(self.desk.parking.shut)

            server = self._http_server()
            await server.startup([listen(http, "port")])
            stack.push_async_callback(server.shutdown)
            self._acceptor = Acceptor(listen(tcp, "tcp_port"), self.calls.adopt_device)
            stack.callback(self._acceptor.close)
            if settings.history_retention_days:
                self.store.retention.start(settings.history_retention_days)
            self._stack = stack.pop_all()
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await self._stack.aclose()

    @property
    def _host(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.settings.host, self.settings.host)
        return f"[{host}]" if ":" in host else host

    def _http_server(self) -> uvicorn.Server:
        door = Door(self.store, self.keys, self.calls)
        routes: dict[str, Adopt] = dict.fromkeys(("/duplex/ws", "/ws-beta"), self.calls.adopt_device)
        routes[SOCKET_PATH] = door.adopt
        config = uvicorn.Config(
            make_app(self.settings, self.store, self.keys, self.calls, door),
            http=cast(Any, partial(Http, self.calls)),
            ws=cast(Any, partial(Upgrade, routes, lambda: self.calls.draining)),
            lifespan="off",
            backlog=BACKLOG,
            log_config=None,
            log_level="warning",
            access_log=False,
            server_header=False,
            forwarded_allow_ips=[str(network) for network in self.settings.trusted_proxies],
            timeout_graceful_shutdown=2,
        )
        # `Server.serve` would take over the signals, and wake ten times a second on an idle gateway.
        config.load()
        server = uvicorn.Server(config)
        server.lifespan = config.lifespan_class(config)
        return server


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
