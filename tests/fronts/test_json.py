import httpx
import pytest

from talkover.client import Failure
from talkover.errors import InputError
from talkover.frames import FrameType
from talkover.fronts.json import read_json
from tests.calls import until

TOO_DEEP = "deeper than 64 levels"


def nested(depth):
    return b'{"state":"stop","a":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


def test_the_limit_is_on_depth_and_not_on_brackets():
    assert read_json(nested(64))["state"] == "stop"
    assert len(read_json(b"[" + b'["[[{"],' * 999 + b"1]")) == 1000
    for depth in (65, 300, 5000):
        with pytest.raises(InputError, match=TOO_DEEP):
            read_json(nested(depth))


async def test_devices_and_rest_clients_have_the_same_limit(serve_duplex, place):
    gateway, _ = await serve_duplex(open_duplex=True)
    call = await place(gateway, mode="manual")
    for kind in (FrameType.LISTEN, FrameType.MCP):
        await call.connection.send(kind, nested(65))
        assert TOO_DEEP in (await until(call, Failure))[-1].reason
    async with httpx.AsyncClient(base_url=gateway.url) as http:
        fits, deep = [await http.post("/duplex/init", content=nested(depth)) for depth in (64, 65)]
    assert (fits.status_code, deep.status_code) == (201, 400)
    assert TOO_DEEP in deep.text
