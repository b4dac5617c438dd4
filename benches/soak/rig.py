"""A gateway in a process of its own, the provider of its faulty calls, and what can be seen of it."""

import asyncio
import itertools
import math
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from benches.soak.device import Device
from talkover.bench.process import Process, divide_cores, pinned
from talkover.bench.servers import BACKLOG, LOOPBACK, Target
from talkover.errors import ProtocolError
from talkover.testing import DuplexSimulator, Limits, Timing
from talkover.testing.duplex.session import DuplexSession

FAULTY_CHARACTERS = 16
"""Enough for the faulty calls to stay under the limit for each."""
SETTLE_S = 10
"""For what calls held to be let go: goodbyes, lingering sockets and the sweep of memory take 2 s each."""
_POLL_S = 0.05


async def until(condition: Callable[[], object]) -> None:
    while not condition():  # noqa: ASYNC110
        await asyncio.sleep(_POLL_S)


class Provider(DuplexSimulator):
    """Keeps no record, and finds a call's session by the voice that the call asked for."""

    def __init__(self) -> None:
        timing, limits = Timing.quick(), Limits(gap=math.inf)
        super().__init__(automatic=False, strict=False, record=False, timing=timing, limits=limits)

    def sessions_of(self, voice: str) -> list[DuplexSession]:
        return [s for s in self._live if s.ready and not s.closed and repr(voice) in str(s.config)]


class Holdings(NamedTuple):
    """What the gateway holds. The database's files are left out: its pool keeps what it has opened."""

    connections: int
    tasks: int
    descriptors: int
    rss_mb: float
    blocks: int


@dataclass
class Rig:
    target: Target
    """For the healthy calls."""
    http_port: int
    http: httpx.AsyncClient
    provider: Provider
    folder: Path
    faulty_tokens: list[str] = field(default_factory=list)
    outage: bool = False
    """The database is lost, so a new call may be refused."""
    _count = itertools.count()

    @property
    def database(self) -> Path:
        return self.folder / "talkover.db"

    @property
    def log(self) -> Path:
        return self.folder / "server.log"

    def new_voice(self) -> str:
        return f"soak{next(self._count)}"

    def device(self, **options: object) -> closing[Device]:
        return closing(Device(**options))

    async def dial(self, device: Device, voice: str = "") -> None:
        await device.call(self.target.port, self.faulty_tokens[next(self._count) % FAULTY_CHARACTERS], voice)

    def excuses(self, error: Exception) -> bool:
        return self.outage and isinstance(error, ProtocolError) and "database is unavailable" in str(error)

    async def new_token(self, **traits: str) -> str:
        npcid = (await self.http.post("/v2/init", json=traits)).raise_for_status().json()["data"]
        return (await self.http.post("/v2/login", json={"npcid": npcid})).raise_for_status().json()["token"]

    async def metrics(self) -> dict[str, float]:
        text = (await self.http.get("/metrics")).raise_for_status().text
        return {s.name: s.value for family in text_string_to_metric_families(text) for s in family.samples}

    async def holdings(self) -> Holdings:
        now = await self.metrics()
        files = psutil.Process(self.target.process.pid).open_files()
        return Holdings(
            int(now["talkover_calls"] + now["talkover_pending_connections"]),
            int(now["talkover_asyncio_tasks"]),
            int(now["process_open_fds"]) - sum(self.database.name in file.path for file in files),
            round(now["process_resident_memory_bytes"] / 2**20, 1),
            int(now["talkover_python_blocks"]),
        )

    async def settle(self, idle: Holdings) -> Holdings:
        """What it holds once the counts are down to `idle`'s, or when the time for that is up."""
        now = await self.holdings()
        with suppress(TimeoutError):
            async with asyncio.timeout(SETTLE_S):
                while now[:3] != idle[:3]:
                    await asyncio.sleep(4 * _POLL_S)
                    now = await self.holdings()
        return now


@asynccontextmanager
async def open_rig(healthy_calls: int) -> AsyncIterator[Rig]:
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="talkover-soak-")))
        provider = await stack.enter_async_context(Provider())
        listener = stack.enter_context(socket.create_server((LOOPBACK, 0), backlog=BACKLOG))
        with socket.create_server((LOOPBACK, 0)) as tcp, socket.create_server((LOOPBACK, 0)) as web:
            tcp_port, http_port = tcp.getsockname()[1], web.getsockname()[1]
        settings = {
            "host": LOOPBACK,
            "port": http_port,
            "tcp_port": tcp_port,
            "engine": "doubao-duplex",
            "engine_url": f"ws://{LOOPBACK}:{listener.getsockname()[1]}/",
            "faulty__endpoint": provider.url,
            "data_dir": folder,
            "database_url": "",
            "api_key": "soak",
            "shards": 1,
        }
        environment = {f"TALKOVER_{name.upper()}": str(value) for name, value in settings.items()}
        environment |= {"DUPLEX_API_KEY": "soak", "NO_PROXY": LOOPBACK, "no_proxy": LOOPBACK}
        argv = [sys.executable, str(Path(__file__).with_name("gateway.py")), "serve"]
        server_cores, load_cores = divide_cores(1)
        with pinned(server_cores if healthy_calls else set()):
            process = stack.enter_context(closing(Process(argv, environment, folder / "server.log", folder)))
        await asyncio.to_thread(process.wait_for, tcp_port)
        # A connection kept alive would count among the gateway's descriptors.
        headers = {"Authorization": "Bearer soak", "Connection": "close"}
        http = await stack.enter_async_context(
            httpx.AsyncClient(
                base_url=f"http://{LOOPBACK}:{http_port}", headers=headers, timeout=30, trust_env=False
            )
        )
        target = Target(LOOPBACK, tcp_port, (), provider=listener, process=process, load_cores=load_cores)
        rig = Rig(target, http_port, http, provider, folder)
        target.tokens = [await rig.new_token() for _ in range(healthy_calls)]
        rig.faulty_tokens = [await rig.new_token(engine="faulty") for _ in range(FAULTY_CHARACTERS)]
        yield rig
