"""The three kinds of server that a run can load, each opened as a `Target`."""

import os
import shlex
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias
from urllib.parse import urlsplit

from talkover.bench.process import Process, divide_cores, pinned
from talkover.bench.scenario import Scenario
from talkover.errors import ConfigError, InputError

LOOPBACK = "127.0.0.1"
BACKLOG = 4096
"""Connections waiting at the provider's port: the most that Linux allows by default."""
CERTIFICATE = f"""
[req]
prompt = no
distinguished_name = name
x509_extensions = extensions
[name]
CN = talkover bench
[extensions]
subjectAltName = IP:{LOOPBACK}
"""


@dataclass
class Target:
    """A server that is ready for calls."""

    host: str
    port: int
    tokens: Sequence[str]
    path: str = "/duplex/ws"
    provider: socket.socket | None = None
    identity: Path | None = None
    """The provider's certificate and key."""
    process: Process | None = None
    load_cores: set[int] = field(default_factory=set)
    apart: bool | None = None
    """Whether server and load are pinned to different cores, if that is known."""


@dataclass(frozen=True)
class Gateway:
    """Our own gateway, with its default settings but for `TALKOVER_*` variables."""

    cores: int = 1
    environment: Mapping[str, str] = field(default_factory=dict)
    program: Sequence[str] = (sys.executable, "-m", "talkover")

    def open(self, scenario: Scenario, stack: ExitStack) -> Target:
        site = _Site(scenario, stack)
        environment = {
            "TALKOVER_SHARDS": str(self.cores),
            # Opus devices talk without pause, which would end every reply.
            **({"TALKOVER_PAUSE_ON_SPEECH": "false"} if scenario.codec == "opus" else {}),
            **self.environment,
            "TALKOVER_DATA_DIR": str(site.folder),
            "DUPLEX_API_KEY": "bench",
        }
        # In the scratch folder there is no talkover.toml to change the settings.
        count = str(max(1, scenario.calls + scenario.burst))
        tokens = _tokens(
            [sys.executable, "-m", "talkover", "token", "--count", count], environment, site.folder
        )
        options = (
            "--engine doubao-duplex --engine-url {provider_url} --port {http_port} --tcp-port {device_port}"
        )
        argv = [*self.program, "serve", "--host", LOOPBACK, *shlex.split(site.fill(options))]
        target = site.start(argv, self.cores, environment, site.folder)
        target.tokens = tokens
        return target


@dataclass(frozen=True)
class Command:
    """Any server, started by a shell command that stays in the foreground. See `_Site.fill`."""

    line: str
    tokens: Sequence[str] = ("bench",)
    token_command: str | None = None
    cores: int = 1

    def open(self, scenario: Scenario, stack: ExitStack) -> Target:
        site = _Site(scenario, stack)
        target = site.start(["sh", "-c", site.fill(self.line)], self.cores, {}, None)
        line = self.token_command
        target.tokens = _tokens(["sh", "-c", site.fill(line)], {}, None) if line else self.tokens
        return target


@dataclass(frozen=True)
class Running:
    """A server that is already up at `tcp://HOST:PORT` or `ws://HOST:PORT/PATH`."""

    url: str
    tokens: Sequence[str]
    provider_port: int | None = None
    """Play the provider on this loopback port, at which the server must be pointed."""

    def open(self, scenario: Scenario, stack: ExitStack) -> Target:
        try:
            url = urlsplit(self.url)
            port = url.port or (80 if url.scheme == "ws" else None)
        except ValueError as error:
            raise InputError(f"{self.url!r} is not a URL: {error}") from error
        scheme = "ws" if scenario.transport == "websocket" else "tcp"
        if url.scheme != scheme or not url.hostname or not port:
            raise InputError(
                f"{self.url!r} must be tcp://HOST:PORT, or ws://HOST:PORT/PATH for WebSocket devices"
            )
        if scenario.tls or not scenario.calls:
            raise InputError(
                "a TLS provider or an idle server can be timed only if the bench starts the server"
            )
        target = Target(url.hostname, port, self.tokens)
        target.path = url.path or target.path
        if self.provider_port is not None:
            target.provider = stack.enter_context(_listen(self.provider_port))
        return target


Server: TypeAlias = Gateway | Command | Running


class _Site:
    """The ports, scratch folder and provider of a server that we start."""

    def __init__(self, scenario: Scenario, stack: ExitStack) -> None:
        self._scenario, self._stack = scenario, stack
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="talkover-bench-")))
        self._provider = stack.enter_context(_listen(0))
        with _listen(0) as device, _listen(0) as http:
            self._ports = {"tcp": device.getsockname()[1], "websocket": http.getsockname()[1]}

    def fill(self, line: str) -> str:
        provider_port = self._provider.getsockname()[1]
        values = {
            "device_port": self._ports["tcp"],
            "http_port": self._ports["websocket"],
            "provider_port": provider_port,
            "provider_url": f"{'wss' if self._scenario.tls else 'ws'}://{LOOPBACK}:{provider_port}/",
            "tmp": self.folder,
        }
        for name, value in values.items():
            line = line.replace(f"{{{name}}}", shlex.quote(str(value)))
        return line

    def start(
        self, argv: Sequence[str], cores: int, environment: Mapping[str, str], cwd: Path | None
    ) -> Target:
        target = Target(LOOPBACK, self._ports[self._scenario.transport], (), provider=self._provider)
        environment = {**environment, "NO_PROXY": LOOPBACK, "no_proxy": LOOPBACK}
        if self._scenario.tls:
            certificate, target.identity = self._certify()
            environment["SSL_CERT_FILE"] = str(certificate)
        server_cores, target.load_cores = divide_cores(cores)
        target.apart = bool(server_cores) and server_cores.isdisjoint(target.load_cores)
        with pinned(server_cores):
            process = Process(argv, environment, self.folder / "server.log", cwd)
        target.process = self._stack.enter_context(closing(process))
        process.wait_for(target.port)
        return target

    def _certify(self) -> tuple[Path, Path]:
        """A throwaway certificate, alone and with its key."""
        config, key, certificate = (self.folder / name for name in ("openssl.cnf", "key.pem", "cert.pem"))
        config.write_text(CERTIFICATE)
        request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-config", str(config)]
        _output([*request, "-keyout", str(key), "-out", str(certificate)], "make a certificate", {}, None)
        key.write_bytes(key.read_bytes() + certificate.read_bytes())
        return certificate, key


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((LOOPBACK, port), backlog=BACKLOG)
    except OSError as error:
        raise ConfigError(f"cannot listen on port {port}: {error.strerror}") from error


def _output(argv: Sequence[str], purpose: str, environment: Mapping[str, str], cwd: Path | None) -> str:
    try:
        done = subprocess.run(
            argv, env={**os.environ, **environment}, cwd=cwd, capture_output=True, text=True
        )
    except OSError as error:
        raise ConfigError(f"cannot {purpose}: {error}") from error
    if done.returncode:
        raise ConfigError(f"cannot {purpose}: {done.stderr.strip() or f'status {done.returncode}'}")
    return done.stdout


def _tokens(argv: Sequence[str], environment: Mapping[str, str], cwd: Path | None) -> list[str]:
    return _output(argv, "get tokens", environment, cwd).split()
