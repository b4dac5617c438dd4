import signal
import socket
import subprocess
import sys

import pytest

from talkover.client import connect
from talkover.errors import ConfigError, ProtocolError
from talkover.testing import DuplexSimulator, Reply, Timing, Turn, tone
from tests.calls import texts_of, to_the_close, until
from tests.parrot import parrot
from tests.process import finished, ready, started

ANY_PORTS = ("--port", 0, "--tcp-port", 0)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
async def test_it_serves_logs_no_secret_and_stops_quietly_in_mid_call(tmp_path, monkeypatch, stack, stop):
    secrets = {"DUPLEX_API_KEY": "provider-secret", "TALKOVER_API_KEY": "operator-secret"}
    for name, value in {**secrets, "TALKOVER_LOG_LEVEL": "debug", "TALKOVER_DRAIN_TIMEOUT_S": "0.5"}.items():
        monkeypatch.setenv(name, value)
    script = [Turn("private question", Reply("private answer", seconds=0.1))]
    sim = await stack.enter_async_context(DuplexSimulator(script, timing=Timing.quick()))
    flags = ("--engine", "doubao-duplex", "--engine-url", sim.url)
    server = await stack.enter_async_context(started(tmp_path, "serve", *ANY_PORTS, *flags))
    url, token = await ready(server)
    with pytest.raises(ProtocolError, match="invalid token"):
        await stack.enter_async_context(connect(url, token + "x"))
    async with connect(url, token) as call:
        await call.send_audio(tone(0.1))
        assert texts_of(await until(call)) == ["private answer"]
        server.send_signal(stop)
        await to_the_close(call)
    log = (await server.stdout.read()).decode()
    assert await server.wait() == 0
    assert "invalid token" in log
    assert not [text for text in (token, "private", "Traceback", "WARNING", *secrets.values()) if text in log]
    assert (await sim.session()).received("session.close")


async def test_sigterm_lets_a_call_finish(tmp_path, monkeypatch, stack):
    monkeypatch.setenv("DUPLEX_API_KEY", "anything")
    script = [Turn("Still there?", Reply("Yes.", seconds=0.1))]
    sim = await stack.enter_async_context(DuplexSimulator(script, timing=Timing.quick()))
    flags = ("--engine", "doubao-duplex", "--engine-url", sim.url)
    server = await stack.enter_async_context(started(tmp_path, "serve", *ANY_PORTS, *flags))
    async with connect(*await ready(server)) as call:
        server.terminate()
        await server.stdout.readuntil(b"draining 1 calls")
        await call.send_audio(tone(0.1))
        assert texts_of(await until(call)) == ["Yes."]
    assert await server.wait() == 0


@pytest.mark.parametrize("fault", ["port in use", "no credential", "bad setting"])
async def test_a_failed_start_is_one_line_that_names_the_cause(tmp_path, fault):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        flags, cause = {
            "port in use": (("--tcp-port", port), f"127.0.0.1:{port} (host, tcp_port)"),
            "no credential": ((), "DUPLEX_API_KEY"),
            "bad setting": (("--port", 70_000), "bad setting port (from --port)"),
        }[fault]
        engine = ("--engine", "doubao-duplex", "--engine-url", f"ws://127.0.0.1:{port}")
        status, output = await finished(tmp_path, "serve", *ANY_PORTS, *engine, *flags)
    [line] = output.splitlines()
    assert status == 1 and cause in line


async def test_the_ports_open_only_once_the_engine_is_ready(serve):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        ports = {"port": one.getsockname()[1], "tcp_port": two.getsockname()[1]}

    def open_ports():
        with socket.socket() as first, socket.socket() as second:
            tries = zip((first, second), ports.values(), strict=True)
            return [probe.connect_ex(("127.0.0.1", port)) == 0 for probe, port in tries]

    async def load():
        while_loading.extend(open_ports())

    engine, while_loading = parrot(), []
    engine.start = load
    await serve(engine, **ports)
    assert (while_loading, open_ports()) == ([False, False], [True, True])


async def test_a_port_taken_while_the_engine_loads_is_named_too(serve):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    async def load():
        await serve(parrot(), port=port)

    engine = parrot()
    engine.start = load
    with pytest.raises(ConfigError, match=rf"127.0.0.1:{port} \(host, port\)"):
        await serve(engine, port=port)


@pytest.mark.parametrize("arguments", [["--help"], ["serve", "--help"]], ids=" ".join)
def test_help_imports_no_server(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "talkover", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "Usage:" in result.stdout and "click" in imported
    assert not imported & {"fastapi", "uvicorn", "sqlalchemy", "numpy", "talkover.server.gateway"}
