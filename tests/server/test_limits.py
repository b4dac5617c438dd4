import asyncio
import resource

import pytest

from talkover.client import Audio, connect, dial
from talkover.engines.doubao.client import default_dials_per_minute
from talkover.engines.doubao.duplex import DuplexConfig
from talkover.errors import ProtocolError, ProviderError
from talkover.server.calls import call_capacity
from talkover.stream.endpoint import Endpoint
from tests.calls import new_token, until


async def test_calls_are_limited_per_character_and_in_all_and_a_place_comes_free(serve_duplex, stack):
    gateway, _ = await serve_duplex(max_calls=3, max_calls_per_character=2)
    url, busy, other = gateway.tcp_url, await new_token(gateway), await new_token(gateway)
    live = [await stack.enter_async_context(connect(url, busy)) for _ in range(2)]
    with pytest.raises(ProtocolError, match="too many calls: a character may have 2"):
        await stack.enter_async_context(connect(url, busy))
    async with connect(url, other):
        with pytest.raises(ProtocolError, match="server busy: it takes 3 calls"):
            await stack.enter_async_context(connect(url, other))
    while gateway.calls.live > 2:
        await asyncio.sleep(0.01)
    live.append(await stack.enter_async_context(connect(url, other)))
    for call in live:
        await until(call, Audio)


async def test_connections_that_await_auth_are_limited(serve_duplex, stack):
    gateway, _ = await serve_duplex(max_pending_connections=2)
    live = await stack.enter_async_context(connect(gateway.tcp_url, await new_token(gateway)))
    *_, third = [await stack.enter_async_context(dial(gateway.ws_url)) for _ in range(3)]
    assert (await third.recv()).text == "##ERROR:server busy: too many connections await AUTH"
    await until(live, Audio)


async def test_overload_turns_new_calls_away_and_keeps_the_live_ones(serve_duplex, stack):
    gateway, _ = await serve_duplex(max_shard_load=1e-9)
    token = await new_token(gateway)
    live = await asyncio.gather(
        *(stack.enter_async_context(connect(gateway.tcp_url, token)) for _ in range(32))
    )
    while not gateway.calls.switchboard.runtime.loads()[0]:
        await asyncio.sleep(0.05)
    with pytest.raises(ProtocolError, match="server busy: it is overloaded"):
        await stack.enter_async_context(connect(gateway.tcp_url, token))
    assert gateway.calls.live == 32
    await until(live[0], Audio)


async def test_no_more_calls_are_taken_than_there_are_descriptors_for(serve_duplex, monkeypatch):
    gateway, _ = await serve_duplex()
    monkeypatch.setattr(resource, "getrlimit", lambda _: (1024, 1024))
    assert call_capacity(gateway.settings) == 448


async def test_dials_past_the_limit_never_reach_the_provider(stack):
    accepted = []
    server = await asyncio.start_server(lambda _, writer: accepted.append(writer.close()), "127.0.0.1", 0)
    await stack.enter_async_context(server)
    endpoint = Endpoint(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/", dials_per_minute=2)
    for _ in range(2):
        (await endpoint.connect()).close()
    with pytest.raises(ProviderError, match="2 dials a minute"):
        await endpoint.connect()
    await asyncio.sleep(0.1)
    assert len(accepted) == 2


async def test_only_the_vendors_own_host_has_a_dial_limit_by_default(serve_duplex, stack):
    assert default_dials_per_minute(DuplexConfig().endpoint) == 60
    gateway, sim = await serve_duplex(duplex={"dials_per_minute": 1})
    assert default_dials_per_minute(sim.url) is None
    token = await new_token(gateway)
    await stack.enter_async_context(connect(gateway.tcp_url, token))
    with pytest.raises(ProtocolError, match="1 dials a minute"):
        await stack.enter_async_context(connect(gateway.tcp_url, token))


async def test_a_database_that_hangs_refuses_the_call_in_time(serve_duplex, stack, monkeypatch):
    gateway, _ = await serve_duplex()
    monkeypatch.setattr("talkover.server.calls.LOAD_S", 0.05)
    monkeypatch.setattr(gateway.store, "load_call", lambda _: asyncio.Event().wait())
    with pytest.raises(ProtocolError, match="the database is unavailable"):
        await stack.enter_async_context(connect(gateway.tcp_url, await new_token(gateway)))


async def test_a_drain_refuses_new_calls_and_waits_for_the_live_ones(serve_duplex, stack):
    gateway, _ = await serve_duplex()
    token = await new_token(gateway)
    async with connect(gateway.tcp_url, token) as call:
        drain = asyncio.create_task(gateway.drain())
        await until(call, Audio)
        for url in (gateway.tcp_url, gateway.ws_url):
            with pytest.raises(ProtocolError, match=r"refused|503"):
                await stack.enter_async_context(connect(url, token))
        await until(call, Audio)
        assert not drain.done()
    await asyncio.wait_for(drain, 10)


async def test_a_drain_has_a_deadline(serve_duplex):
    gateway, _ = await serve_duplex(drain_timeout_s=0.1)
    async with connect(gateway.tcp_url, await new_token(gateway)):
        await asyncio.wait_for(gateway.drain(), 10)
        assert gateway.calls.live == 1
