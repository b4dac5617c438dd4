"""Reaching a provider over TLS, directly and through a proxy."""

import asyncio
import os
import ssl
from base64 import b64encode
from contextlib import suppress

import pytest
import trustme

from talkover.errors import ConfigError, ProtocolError
from talkover.testing import Reply, Turn, tone
from tests.calls import level, seconds_at, until


@pytest.fixture
def authority(monkeypatch, tmp_path):
    """The only one that is trusted."""
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or name == "SSL_CERT_DIR"]:
        monkeypatch.delenv(name)
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "roots.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "roots.pem"))
    return authority


def certified(authority, host="localhost"):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(host).configure_cert(context)
    return {"tls": context}


class Proxy:
    def __init__(self):
        self.heads = []
        self.answer = b"HTTP/1.1 200 Connection established\r\n\r\n"

    async def serve(self, reader, writer):
        self.heads.append(head := (await reader.readuntil(b"\r\n\r\n")).decode())
        port = int(head.split()[1].rpartition(":")[2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(self.answer)
        await asyncio.gather(self._copy(reader, far_writer), self._copy(far_reader, writer))

    async def _copy(self, reader, writer):
        with suppress(ConnectionError):
            while (data := await reader.read(65536)) and not writer.is_closing():
                writer.write(data)
        writer.close()


@pytest.fixture
async def proxy(authority, stack, monkeypatch):
    proxy = Proxy()
    server = await stack.enter_async_context(await asyncio.start_server(proxy.serve, "127.0.0.1", 0))
    monkeypatch.setenv("HTTPS_PROXY", f"http://me:p%40ss@127.0.0.1:{server.sockets[0].getsockname()[1]}")
    return proxy


@pytest.mark.parametrize("bypass", [False, True])
async def test_a_call_over_wss_goes_through_the_proxy_unless_no_proxy_names_the_host(
    authority, proxy, serve_duplex, place, monkeypatch, bypass
):
    monkeypatch.setenv("NO_PROXY", "localhost" if bypass else "")
    gateway, sim = await serve_duplex(
        Turn("Hi", Reply("Hello.", audio=level(2000, 1))), sim=certified(authority)
    )
    call = await place(gateway, mode="manual")
    await call.send_audio(tone(0.1))
    await call.end_turn()
    assert seconds_at(await until(call), 2000) == pytest.approx(1, abs=0.01)
    assert len(proxy.heads) == (not bypass)
    for head in proxy.heads:
        assert head.startswith(f"CONNECT localhost:{sim.port} ")
        assert b64encode(b"me:p@ss").decode() in head and "test-key" not in head


async def test_a_proxys_refusal_is_named_without_its_password(authority, proxy, serve_duplex, place, caplog):
    proxy.answer = b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n"
    gateway, _ = await serve_duplex(sim=certified(authority))
    with pytest.raises(ProtocolError, match=r"proxy .* 407"):
        await place(gateway)
    assert "407" in caplog.text and "p%40ss" not in caplog.text and "p@ss" not in caplog.text


@pytest.mark.parametrize("fault", ["stranger", "other host"])
async def test_an_untrusted_certificate_is_refused_before_the_key_is_sent(
    authority, serve_duplex, place, fault
):
    options = certified(trustme.CA()) if fault == "stranger" else certified(authority, "other.example")
    gateway, sim = await serve_duplex(sim=options)
    with pytest.raises(ProtocolError, match="certificate"):
        await place(gateway)
    assert sim.handshakes == []


async def test_missing_roots_stop_the_start(authority, serve_duplex, monkeypatch, tmp_path):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "absent.pem"))
    with pytest.raises(ConfigError, match="SSL_CERT_FILE"):
        await serve_duplex(sim=certified(authority))
