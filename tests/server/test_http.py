import asyncio

import pytest

from talkover.client import connect
from tests.calls import eventually, new_token

WHOLE = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
NO_BODY = b"POST /duplex/init HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{"


@pytest.fixture
def send(stack):
    async def start(gateway, data):
        reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
        stack.callback(writer.close)
        writer.write(data)
        return reader, writer

    return start


@pytest.mark.parametrize("data", [b"", b"GET /heal", WHOLE[:-2]])
async def test_a_head_that_never_ends_is_timed_out(serve_duplex, send, data):
    gateway, _ = await serve_duplex(auth_timeout_s=0.2)
    reader, _ = await send(gateway, data)
    assert (await asyncio.wait_for(reader.read(), 10)).startswith(b"HTTP/1.1 408 ")
    assert gateway.calls.pending == 0


@pytest.mark.parametrize(("first", "status"), [(WHOLE, b"200"), (NO_BODY, b"401")])
async def test_so_is_what_trickles_in_after_an_answer(serve_duplex, send, first, status):
    gateway, _ = await serve_duplex(auth_timeout_s=1)
    reader, writer = await send(gateway, first)
    assert status in await reader.readline()
    writer.write(b"GET")
    await asyncio.wait_for(reader.read(), 10)
    assert gateway.calls.pending == 0


async def test_a_body_has_longer_than_a_head(serve_duplex, send):
    gateway, _ = await serve_duplex(auth_timeout_s=1, open_duplex=True)
    reader, writer = await send(gateway, NO_BODY)
    await asyncio.sleep(1.2)
    writer.write(b"}".rjust(98))
    assert b"201" in await reader.readline()


async def test_a_head_has_a_size_limit(serve_duplex, send):
    gateway, _ = await serve_duplex(auth_timeout_s=60)
    reader, _ = await send(gateway, b"GET / HTTP/1.1\r\nCookie: ".ljust((64 << 10) + 1, b"a"))
    assert b"431" in await asyncio.wait_for(reader.readline(), 10)


@pytest.mark.parametrize("data", [b"", NO_BODY])
async def test_unfinished_requests_are_pending_and_the_oldest_makes_room(serve_duplex, send, stack, data):
    gateway, _ = await serve_duplex(auth_timeout_s=60, max_pending_connections=2, open_duplex=True)
    oldest, _ = await send(gateway, data)
    await send(gateway, data)
    await eventually(lambda: gateway.calls.pending == 2)
    await stack.enter_async_context(connect(gateway.ws_url, await new_token(gateway)))
    assert (await asyncio.wait_for(oldest.read(), 10)).startswith(b"HTTP/1.1 503 ")
    assert gateway.calls.pending == 1
