"""Real Chromium with a WAV for its microphone, and a site whose device connections a test scripts."""

import asyncio
import shutil
import socket
import time
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import jwt
import numpy as np
import pytest
import soundfile
import uvicorn
from fastapi import FastAPI, Response, WebSocket
from playwright.async_api import async_playwright, expect

from talkover.server.page import router
from tests.scripted import Device

INSECURE_HOST = "insecure.test"
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-proxy-server",
    "--use-fake-device-for-media-stream",
    f"--host-resolver-rules=MAP {INSECURE_HOST} 127.0.0.1",
]

expect.set_options(timeout=30_000)


def token(lifetime=3600):
    return jwt.encode(
        {"npcid": "ORG001abc", "exp": time.time() + lifetime}, "a secret for these tests only" * 2
    )


def wav(path, pcm):
    soundfile.write(path, np.frombuffer(pcm, "<i2"), 16_000)
    return path


@asynccontextmanager
async def chromium(microphone=None, allow=True, **context):
    """A tab. It fails the test if a script throws or the page breaks its own security policy."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("chromium is not on PATH")
    flags = [*FLAGS, f"--use-file-for-fake-audio-capture={microphone}%noloop"] if microphone else FLAGS
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=executable, args=flags)
        page = await browser.new_page(**{"locale": "en-US", **context})
        await page.context.grant_permissions(["microphone"] if allow else [])
        problems = []
        page.on("pageerror", problems.append)
        page.on("console", lambda line: "Content Security Policy" in line.text and problems.append(line.text))
        yield page
        await browser.close()
    assert problems == []


async def scripted_site():
    """A fixture: the page, and an app at /blank. `await site.device()` is the next call's other end."""
    app, devices, hang_ups = FastAPI(), asyncio.Queue(), []
    app.include_router(router())
    app.get("/blank")(lambda: Response("<button>An app</button>", media_type="text/html"))

    @app.websocket("/duplex/ws")
    async def call(websocket: WebSocket):
        async def read():
            return (await websocket.receive()).get("bytes")

        await websocket.accept()
        hang_ups.append(done := asyncio.Event())
        devices.put_nowait(Device(read, websocket.send_bytes, done.set))
        await done.wait()
        with suppress(Exception):  # the browser may have left first
            await websocket.close(1011)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, lifespan="off", ws="websockets-sansio"))
        serving = asyncio.create_task(server.serve([listener]))
        port = listener.getsockname()[1]
        try:
            yield SimpleNamespace(
                url=f"http://127.0.0.1:{port}", port=port, device=devices.get, calls=hang_ups
            )
        finally:
            for done in hang_ups:
                done.set()
            server.should_exit = True
            await serving
