"""CPU per call-second of the xiaozhi front, beside the device protocol in Opus: `python -m benches.xiaozhi`.

Both make duplex calls over WebSocket to one gateway process, on the Duplex simulator. Every microphone
is live and silent. The reply is heard throughout, or not at all.
"""

import asyncio
import os
import re
import sys
import time
from asyncio.subprocess import PIPE
from contextlib import AsyncExitStack
from tempfile import TemporaryDirectory

import httpx
import psutil
import uvloop

from talkover.client import Audio, connect
from talkover.testing import DuplexSimulator, Reply, Timing, Turn, XiaozhiDevice

CALLS = 40
"""As many as one process can both simulate and make."""
SECONDS = 7
SETTLE_S = 2
KEY = "a key for this benchmark"


async def xiaozhi_call(stack: AsyncExitStack, http: httpx.AsyncClient) -> list[bytes]:
    device = await stack.enter_async_context(XiaozhiDevice(str(http.base_url.join("/xiaozhi/ota/"))))
    await http.post("/v2/devices/admit", json={"code": await device.boot()})
    await device.boot()
    await device.connect()
    device.listen("realtime")
    return device.packets


async def device_call(stack: AsyncExitStack, http: httpx.AsyncClient) -> list[bytes]:
    npcid = (await http.post("/v2/init")).json()["data"]
    token = (await http.post("/v2/login", json={"npcid": npcid})).json()["token"]
    url = f"ws://{http.base_url.netloc.decode()}/duplex/ws"
    call = await stack.enter_async_context(connect(url, token, uplink="opus", downlink="opus"))
    heard: list[bytes] = []

    async def send() -> None:
        due = time.monotonic()
        while True:
            await call.send_audio(bytes(1920))
            await asyncio.sleep((due := due + 0.06) - time.monotonic())

    async def receive() -> None:
        async for event in call:
            if isinstance(event, Audio) and max(memoryview(event.pcm).cast("h")) > 100:
                heard.append(b"")

    for work in (send(), receive()):
        stack.callback(asyncio.create_task(work).cancel)
    return heard


async def measure(front: str) -> None:
    async with AsyncExitStack() as stack:
        timing = Timing(reply=0, lead_in=0, speed=1.2)
        simulator = await stack.enter_async_context(DuplexSimulator(timing=timing))
        folder = stack.enter_context(TemporaryDirectory())
        settings = {"DATA_DIR": folder, "API_KEY": KEY, "SHARDS": "1", "LOG_LEVEL": "error"}
        env = os.environ | {f"TALKOVER_{name}": value for name, value in settings.items()}
        flags = f"serve --port 0 --tcp-port 0 --engine doubao-duplex --engine-url {simulator.url}".split()
        server = await asyncio.create_subprocess_exec(
            sys.executable, "-m", "talkover", *flags, env=env | {"DUPLEX_API_KEY": KEY}, stdout=PIPE
        )
        stack.push_async_callback(server.wait)
        stack.callback(server.terminate)
        assert server.stdout is not None
        url = re.findall(r"http://[\d.:]+", (await server.stdout.readuntil(b"/docs")).decode())[0]
        http = httpx.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {KEY}"}, trust_env=False)
        await stack.enter_async_context(http)
        place = xiaozhi_call if front == "xiaozhi" else device_call
        calls = [await place(stack, http) for _ in range(CALLS)]
        process = psutil.Process(server.pid)
        for phase in ("listening", "speaking"):
            if phase == "speaking":
                for session in simulator.sessions:
                    await session.hear(Turn("Go on.", Reply("A tale.", seconds=2 * SECONDS)))
            await asyncio.sleep(SETTLE_S)
            cpu_s, packets = sum(process.cpu_times()[:2]), sum(map(len, calls))
            await asyncio.sleep(SECONDS)
            cost_ms = (sum(process.cpu_times()[:2]) - cpu_s) * 1000 / (CALLS * SECONDS)
            share = (sum(map(len, calls)) - packets) * 0.06 / (CALLS * SECONDS)
            print(
                f"{front:8} {phase:10} {cost_ms:5.2f} ms per call-second, with sound {share:.0%} of the time"
            )


if __name__ == "__main__":
    for name in ("xiaozhi", "device"):
        uvloop.run(measure(name))
