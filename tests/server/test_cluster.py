"""Gateways as processes: `examples/cluster` on a real PostgreSQL behind a real nginx, and `kill -9`."""

import asyncio
import os
import re
import shutil
import socket
import ssl
from contextlib import ExitStack, aclosing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import httpx
import pytest
import trustme

from talkover.client import connect
from talkover.errors import ProtocolError
from talkover.server.config import Settings
from talkover.server.store import Store
from talkover.testing import DuplexSimulator, Reply, Timing, Turn, tone
from tests.calls import eventually, texts_of, to_the_close, until
from tests.process import started

EXAMPLE = Path(__file__).parents[2] / "examples" / "cluster"
JPEG = b"\xff\xd8\xff" + bytes(1 << 20) + b"\xff\xd9"
AGENT = """
async def agent(task):
    return f"I see {len(task.image or b'')} bytes."
"""


@dataclass
class Node:
    process: Any
    tcp_url: str
    port: int
    api_key: str


@pytest.fixture
async def provider(stack, monkeypatch):
    monkeypatch.setenv("DUPLEX_API_KEY", "anything")
    # Not strict, because a killed gateway says no goodbye.
    script = [Turn("Hello?", Reply("Hi.", seconds=0.02))] * 1000
    return await stack.enter_async_context(DuplexSimulator(script, timing=Timing.quick(), strict=False))


@pytest.fixture
def launch(stack, tmp_path, monkeypatch, provider):
    """Each node has a data folder of its own, and no secret is set."""

    async def start(name, database_url, *flags):
        (folder := tmp_path / name).mkdir()
        (folder / "looker.py").write_text(AGENT)
        monkeypatch.setenv("TALKOVER_DATA_DIR", ".")
        monkeypatch.setenv("TALKOVER_DATABASE_URL", database_url)
        flags += ("--config", EXAMPLE / "talkover.toml", "--engine-url", provider.url)
        process = await stack.enter_async_context(
            started(folder, "serve", "--port", 0, "--tcp-port", 0, *flags)
        )
        greeting = (await process.stdout.readuntil(b"REST")).decode()
        tcp_url, port = re.search(r"(tcp://\S+) and ws://127.0.0.1:(\d+)", greeting).groups()
        return Node(process, tcp_url, int(port), (folder / "api-key").read_text().strip())

    return start


class Backend:
    """An operator's use of the REST API."""

    def __init__(self, url, api_key, tls=True):
        headers = {"Authorization": f"Bearer {api_key}"}
        self.http = httpx.AsyncClient(base_url=url, headers=headers, verify=tls, trust_env=False, timeout=60)
        self.aclose = self.http.aclose

    async def post(self, path, files=None, **body):
        sent = {"data": body, "files": files} if files else {"json": body}
        return (await self.http.post(path, **sent)).raise_for_status().json()

    async def character(self):
        npcid = (await self.post("/v2/init"))["data"]
        return npcid, (await self.post("/v2/login", npcid=npcid))["token"]

    async def push(self, npcid, text):
        await self.post("/push/api/push", npcid=npcid, payload={"text": text})

    async def upload(self, npcid):
        return (await self.post("/duplex/upload", {"file": JPEG}, npcid=npcid))["path"]

    async def history(self, npcid):
        return [row["text"] for row in (await self.http.get(f"/v2/npc/{npcid}/history")).json()["data"]]


@dataclass
class Cluster:
    nodes: list[Node]
    backend: Backend
    url: str
    tcp_url: str
    tls: ssl.SSLContext

    def dial(self, over, token):
        if over == "tcp":
            return connect(self.tcp_url, token)
        return connect(f"wss{self.url.removeprefix('https')}/duplex/ws", token, ssl=self.tls)


@pytest.fixture
def cluster(stack, tmp_path, postgres, launch):
    nginx = shutil.which("nginx", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    config = (EXAMPLE / "nginx.conf").read_text()
    if not nginx or not Path(re.search(r"^load_module (\S+);", config, re.M)[1]).exists():
        pytest.skip("nginx with its stream module is not installed")

    async def start(*flags):
        database_url = postgres()
        a, b = nodes = await asyncio.gather(*(launch(name, database_url, *flags) for name in "ab"))
        authority, tls = trustme.CA(), ssl.create_default_context()
        authority.configure_trust(tls)
        certificate = authority.issue_cert("127.0.0.1")
        certificate.cert_chain_pems[0].write_to_path(tmp_path / "cert.pem")
        certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
        with ExitStack() as held:
            free = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(2)]
            https, tcp = (each.getsockname()[1] for each in free)
        # Only the addresses change. One that is not listed here fails the test.
        ports = {"8443": https, "8007": tcp, "8010": a.port, "8020": b.port}
        ports |= {"8017": a.tcp_url.rpartition(":")[2], "8027": b.tcp_url.rpartition(":")[2]}
        address = r"^( +(?:listen|server)) (?:127.0.0.1:)?([^\s{;]+)"
        local = re.sub(address, lambda found: f"{found[1]} 127.0.0.1:{ports[found[2]]}", config, flags=re.M)
        (tmp_path / "nginx.conf").write_text(local)
        proxy = await asyncio.create_subprocess_exec(
            nginx, "-p", ".", "-c", "nginx.conf", "-e", "stderr", cwd=tmp_path
        )
        stack.push_async_callback(proxy.wait)
        stack.callback(proxy.terminate)
        await eventually((tmp_path / "nginx.pid").exists)
        url = f"https://127.0.0.1:{https}"
        backend = await stack.enter_async_context(aclosing(Backend(url, a.api_key, tls)))
        return Cluster(nodes, backend, url, f"tcp://127.0.0.1:{tcp}", tls)

    return start


async def reply(call):
    await call.send_audio(tone(0.1))
    return "".join(texts_of(await until(call)))


async def test_what_one_node_is_told_reaches_a_call_on_the_other(cluster, stack):
    site = await cluster("--agent", "looker:agent")
    a, b = site.nodes
    backend = await stack.enter_async_context(aclosing(Backend(f"http://127.0.0.1:{a.port}", b.api_key)))
    npcid, token = await backend.character()
    async with connect(b.tcp_url, token) as call:
        await backend.push(npcid, "Tea is ready.")
        assert texts_of(await until(call)) == ["Tea is ready."]
        assert await reply(call) == "I see 0 bytes."
        await backend.upload(npcid)
        async with asyncio.timeout(20):
            while await reply(call) != f"I see {len(JPEG)} bytes.":
                await asyncio.sleep(0.1)
        await backend.post("/v2/npc", npcid=npcid, action="delete_npc")
        assert "unknown character" in str(await to_the_close(call))


async def test_devices_of_a_killed_node_redial_to_their_history_and_what_was_stored(cluster, provider):
    site = await cluster()
    backend, doomed = site.backend, site.nodes[0]
    npcid, token = await backend.character()
    picture = await backend.upload(npcid)
    assert picture.startswith(f"{site.url}/duplex/images/")
    async with connect(doomed.tcp_url, token) as call:
        assert await reply(call) == "Hi."
        async with asyncio.timeout(20):
            while await backend.history(npcid) != ["Hello?", "Hi."]:
                await asyncio.sleep(0.1)
        absent, absent_token = await backend.character()
        async with aclosing(Backend(f"http://127.0.0.1:{doomed.port}", doomed.api_key)) as direct:
            await direct.push(absent, "Your parcel came.")
        doomed.process.kill()
        await doomed.process.wait()
        with suppress(ProtocolError):
            await to_the_close(call)
    await provider.session()
    # Twice each, so that nginx would pick the dead node at least once.
    for over in ("wss", "wss", "tcp", "tcp"):
        async with site.dial(over, token) as call:
            assert await reply(call) == "Hi."
            assert "Hello?" in str((await provider.session()).received("session.create"))
    async with site.dial("wss", absent_token) as call:
        assert texts_of(await until(call)) == ["Your parcel came."]
    for _ in range(2):
        assert (await backend.http.get(picture)).content == JPEG
    assert (await backend.http.get("/metrics")).status_code == 404


async def test_new_calls_pass_over_a_draining_node(cluster):
    site = await cluster()
    draining, (_, token) = site.nodes[0], await site.backend.character()
    async with connect(draining.tcp_url, token) as staying:
        draining.process.terminate()
        await draining.process.stdout.readuntil(b"draining 1 calls")
        for over in ("wss", "wss", "tcp", "tcp"):
            async with site.dial(over, token) as call:
                assert await reply(call) == "Hi."
        assert await reply(staying) == "Hi."
    assert await draining.process.wait() == 0


async def test_kill_9_loses_no_acknowledged_write_and_only_the_latest_history(launch, database_url, tmp_path):
    """How soon history is written is tested on a simulated clock, in `store/test_history.py`."""
    node, settings = await launch("a", database_url), Settings(data_dir=tmp_path, database_url=database_url)
    async with aclosing(Backend(f"http://127.0.0.1:{node.port}", node.api_key)) as backend:
        npcid, token = await backend.character()
        async with connect(node.tcp_url, token) as call:
            async with aclosing(await Store.open(settings)) as watcher:
                while len(written := await watcher.history.page(npcid, 5000)) < 4:
                    await reply(call)
            made, gone = [(await backend.character())[0] for _ in range(2)]
            picture, *_ = await asyncio.gather(
                backend.upload(made),
                backend.push(made, "Kept."),
                backend.post("/v2/npc", npcid=made, action="modify_npc", name="Ada"),
                backend.post("/v2/npc", npcid=gone, action="delete_npc"),
            )
            node.process.kill()
            await node.process.wait()
    async with aclosing(await Store.open(settings)) as store:
        assert (await store.characters.get(made)).name == "Ada" and await store.characters.get(gone) is None
        assert (await store.images.get(made, Path(picture).stem)).jpeg == JPEG
        assert [errand.text for errand in await store.tasks.claim([made])] == ["Kept."]
        history = await store.history.page(npcid, 5000)
    assert history[: len(written)] == written
    assert [row.text for row in history] == (["Hello?", "Hi."] * len(history))[: len(history)]
