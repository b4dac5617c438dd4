"""Gateways on real sockets, for any test."""

import logging
import os
import signal
import wave
from contextlib import AsyncExitStack
from pathlib import Path

import pytest
import uvloop

from talkover.client import connect
from talkover.server.config import load_settings
from talkover.server.gateway import Gateway
from talkover.testing import DuplexSimulator, Timing
from tests.calls import new_token


def pytest_configure():
    """A background job ignores SIGINT, and the commands that tests interrupt would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_asyncio_loop_factories():
    return {"uvloop": uvloop.new_event_loop}


@pytest.fixture(autouse=True)
def _own_settings(monkeypatch, tmp_path):
    """No test sees the developer's settings or touches their data."""
    for name in [name for name in os.environ if name.startswith(("TALKOVER_", "DUPLEX_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data-home"))


@pytest.fixture
async def stack(caplog):
    """Closes in reverse order what a test enters. A call that crashed fails the test."""
    async with AsyncExitStack() as stack:
        yield stack
    records = caplog.get_records("call") + caplog.get_records("teardown")
    crashes = [
        r for r in records if r.exc_info and r.levelno >= logging.ERROR and r.name.startswith("talkover")
    ]
    assert not crashes, crashes[0].exc_text


@pytest.fixture
def serve(stack, tmp_path):
    """`gateway = await serve(engine_object, **settings)`. A table is a dict: `local={...}`."""

    async def start(engine_object=None, /, agent=None, **settings):
        defaults = {"port": 0, "tcp_port": 0, "shards": 1, "data_dir": tmp_path / "gateway"}
        return await stack.enter_async_context(
            Gateway(load_settings(**defaults | settings), engine=engine_object, agent=agent)
        )

    return start


@pytest.fixture
def serve_duplex(stack, serve, monkeypatch):
    """`gateway, sim = await serve_duplex(*script, sim={simulator's options}, **settings)`."""
    monkeypatch.setenv("DUPLEX_API_KEY", "test-key")

    async def start(*script, sim=None, **settings):
        options = {"timing": Timing.quick()} | (sim or {})
        simulator = await stack.enter_async_context(DuplexSimulator(*[script] * bool(script), **options))
        return await serve(**{"engine": "doubao-duplex", "engine_url": simulator.url} | settings), simulator

    return start


@pytest.fixture
def place(stack):
    """`call = await place(gateway, **options)`: over TCP, and as a new character unless given a token."""

    async def start(gateway, token=None, **options):
        token = token or await new_token(gateway)
        return await stack.enter_async_context(connect(gateway.tcp_url, token, **options))

    return start


@pytest.fixture(scope="session")
def speech():
    """A second of a voice, without a pause in it, as 16 kHz PCM16."""
    with wave.open(str(Path(__file__).parent / "data" / "capital.wav")) as file:
        return file.readframes(16000)
