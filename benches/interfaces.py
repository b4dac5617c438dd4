"""The CPU time of each command and REST route, small and at ten times its usual size.

Run `python -m benches.interfaces`. Each figure is the least of a few tries, on SQLite in a scratch folder.
"""

import asyncio
import json
import os
import resource
import subprocess
import sys
import time
from base64 import b64encode
from collections.abc import Callable
from contextlib import aclosing
from functools import partial
from http.client import HTTPConnection
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import uvloop

from benches.clients import simulator, standard
from talkover import Gateway, load_settings
from talkover.cli import COMMANDS
from talkover.engines.base import Message
from talkover.server.store.database import Database
from talkover.server.store.tables import devices
from talkover.stream.files import write_audio
from talkover.testing import DuplexSimulator

SAID = Message("user", "What will the weather be like tomorrow morning, and should I take an umbrella?")
KEY = "interfaces"


def report(what: str, tries: int, measure: Callable[[], float]) -> None:
    print(f"{what:52} {1000 * min(measure() for _ in range(tries)):8.2f} ms", flush=True)


def command(folder: str, *arguments: str, name: str = "", tries: int = 3) -> None:
    def measure() -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(
            [sys.executable, "-m", "talkover", *arguments],
            env=os.environ | {"TALKOVER_DATA_DIR": folder},
            stdout=subprocess.DEVNULL,
            check=True,
        )
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    report(name or " ".join(["talkover", *arguments]), tries, measure)


async def route(gateway: Gateway, what: str, path: str, body: dict[str, Any] | None = None) -> None:
    """The client has a thread to itself, whose time is left out."""
    connection = HTTPConnection("127.0.0.1", gateway.port)
    method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())

    def measure() -> float:
        before = time.process_time() - time.thread_time()
        connection.request(method, path, data, {"Authorization": f"Bearer {KEY}"})
        answer = connection.getresponse()
        text = answer.read()
        assert answer.status < 300 and not text.startswith(b'{"status":"fail'), text
        return time.process_time() - time.thread_time() - before

    await asyncio.to_thread(report, what, 10, measure)
    connection.close()


async def routes(gateway: Gateway) -> None:
    ask, store = partial(route, gateway), gateway.store
    npcid = await store.characters.create()
    await ask("readiness", "/readyz")
    await ask("metrics", "/metrics")
    await ask("login", "/v2/login", {"npcid": npcid})
    for size in (20, 2000, 20_000):
        await ask(f"new character, {size} characters of text", "/v2/init", {"instructions": "海" * size})
    for size in (20_000, 200_000, 2_000_000):
        jpeg = b64encode(b"\xff\xd8\xff" + os.urandom(size) + b"\xff\xd9").decode()
        await ask(f"upload, {size // 1000} kB in base64", "/duplex/upload", {"npcid": npcid, "image": jpeg})
    for size in (100, 10_000, 100_000):
        npcid = await store.characters.create()
        for _ in range(size):
            store.history.append(npcid, SAID)
        (newest,) = await store.history.page(npcid, 1)
        path = f"/v2/npc/{npcid}/history"
        await ask(f"newest 100 of {size} messages", path)
        await ask(f"oldest 100 of {size} messages", f"{path}?before={newest.id - size + 101}")
    async with aclosing(await Database.open(gateway.settings)) as database:
        for had, size in pairwise((0, 10, 1000, 10_000)):
            same = {
                "board": "bread-compact-wifi/2.0.0",
                "base_url": gateway.url,
                "seen_s": 0,
                "character_id": 1,
            }
            macs = [number.to_bytes(6).hex(":") for number in range(had, size)]
            async with database.transaction() as connection:
                rows = [{"id": mac, "fingerprint": mac, "mac": mac, **same} for mac in macs]
                await connection.execute(devices.insert(), rows)
            await ask(f"list of {size} devices", "/v2/devices")
            await ask(f"first 10 of {size} devices", "/v2/devices?limit=10")


async def speech_commands(folder: str) -> None:
    """On Doubao's simulators, which run in this process and so are not counted."""

    async def run(service: str, name: str, *arguments: str, tries: int = 3) -> None:
        async with simulator(service, record=False) as provider:
            flags = "--engine-url", provider.url
            await asyncio.to_thread(command, folder, *arguments, *flags, name=name, tries=tries)

    def recording(seconds: int) -> str:
        path = Path(folder, f"{seconds}.wav")
        with write_audio(path) as write:
            write(standard.SPEECH * (seconds // standard.SPEECH_SECONDS))
        return str(path)

    for seconds in (40, 400):
        await run("asr", f"talkover transcribe, {seconds} s", "transcribe", recording(seconds))
    for seconds in (4, 40):  # at the speed of real time
        await run("ast", f"talkover translate, {seconds} s", "translate", recording(seconds), tries=1)
    for count in (1, 10):
        text, flags = " ".join(standard.TEXT * count), ("--save", f"{folder}/said.wav")
        await run("tts", f"talkover say, {count * standard.TEXT_SECONDS} s", "say", text, *flags)


async def main(folder: str) -> None:
    os.environ.update(DUPLEX_API_KEY=KEY, DOUBAO_API_KEY=KEY, TALKOVER_CASCADE__ASR__SPEED="1000")
    await speech_commands(folder)
    async with DuplexSimulator() as provider:
        engine = {"engine": "doubao-duplex", "engine_url": provider.url}
        settings = load_settings(None, data_dir=Path(folder), api_key=KEY, port=0, tcp_port=0, **engine)
        async with Gateway(settings) as gateway:
            await routes(gateway)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        command(scratch, "--help")
        for name in COMMANDS:
            command(scratch, name, "--help")
        for count in (1, 10_000, 100_000):
            command(scratch, "token", "--count", str(count))
        command(scratch, "devices")
        uvloop.run(main(scratch))
        command(scratch, "devices")
