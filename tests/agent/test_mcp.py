import asyncio
import json
import socket
import sys

import psutil
import pytest

from talkover.agent.mcp import McpServer
from talkover.agent.tables import McpConfig
from talkover.agent.toolkit import Toolkit
from talkover.errors import ConfigError
from tests.agent import mcp_server
from tests.agent.mcp_server import over_http
from tests.calls import eventually

COMMAND = [sys.executable, mcp_server.__file__]
SUM = ("s_add", {"a": 1, "b": 2})


def url(port):
    return f"http://127.0.0.1:{port}/mcp"


@pytest.fixture
def tools_of(stack):
    async def start(**config):
        return (await stack.enter_async_context(McpServer("s", McpConfig(**config)))).tools

    return start


@pytest.mark.parametrize("transport", ["stdio", "http", "http with sessions"])
async def test_a_servers_tools_are_offered_checked_and_run(transport, stack, tools_of):
    if transport == "stdio":
        tools = await tools_of(command=COMMAND)
    else:
        port = await stack.enter_async_context(over_http(sessions=transport != "http"))
        tools = await tools_of(url=url(port))
    toolkit = Toolkit.of(*tools)
    assert (toolkit.specs()[0].name, toolkit.specs()[0].description) == ("s_add", "Add two numbers.")
    assert await toolkit.call(*SUM) == '{"result":3}'
    assert "bad arguments: lacks 'b'" in await toolkit.call("s_add", {"a": 1})
    assert "the shop is shut" in json.loads(await toolkit.call("s_refuse"))["error"]
    assert json.loads(await toolkit.call("s_picture")) == "A cat.\n[image left out]"
    met = await asyncio.gather(*(toolkit.call("s_meet") for _ in range(3)))
    assert sorted(json.loads(result)["result"] for result in met) == [0, 1, 2]
    assert "no answer within" in await Toolkit.of(*tools, timeout_s=0.05).call("s_meet")
    assert await toolkit.call(*SUM) == '{"result":3}'


async def test_a_process_gets_only_the_named_variables_is_restarted_and_is_stopped(monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "one")
    monkeypatch.setenv("OTHER_KEY", "other")
    async with McpServer("s", McpConfig(command=COMMAND, pass_env=["SHOP_KEY"])) as server:
        toolkit = Toolkit.of(*server.tools)
        first = json.loads(await toolkit.call("s_process"))
        assert first["variables"]["SHOP_KEY"] == "one" and "OTHER_KEY" not in first["variables"]

        monkeypatch.setenv("SHOP_KEY", "two")
        psutil.Process(first["pid"]).kill()
        await eventually(server._connection.ended.is_set)
        second, again = map(json.loads, await asyncio.gather(*(toolkit.call("s_process") for _ in range(2))))
        assert second["variables"]["SHOP_KEY"] == "two" and first["pid"] != second["pid"] == again["pid"]

        assert "may or may not have run" in await toolkit.call("s_die")
        third = json.loads(await toolkit.call("s_process"))
    assert not psutil.pid_exists(third["pid"])
    assert "shut down" in await toolkit.call(*SUM)


@pytest.mark.parametrize("sessions", [False, True])
async def test_an_http_server_is_used_again_once_it_is_back(sessions, tools_of):
    async with over_http(sessions=sessions) as port:
        toolkit = Toolkit.of(*await tools_of(url=url(port)))
    assert "the tool's server" in json.loads(await toolkit.call(*SUM))["error"]
    async with over_http(port, sessions=sessions):
        assert await toolkit.call(*SUM) == '{"result":3}'


@pytest.mark.parametrize("sessions", [False, True])
async def test_http_connections_are_reused(sessions, stack, tools_of):
    peers = set()
    port = await stack.enter_async_context(over_http(sessions=sessions, peers=peers))
    toolkit = Toolkit.of(*await tools_of(url=url(port)))
    for _ in range(20):
        assert await toolkit.call(*SUM) == '{"result":3}'
    assert len(peers) < 10


@pytest.mark.parametrize(
    ("config", "header"),
    [
        ({"api_key_env": "SHOP_KEY"}, (b"authorization", b"Bearer right")),
        ({"headers_env": {"X-Key": "SHOP_KEY"}}, (b"x-key", b"right")),
    ],
)
async def test_keys_come_from_variables(config, header, stack, tools_of, monkeypatch, caplog):
    config = config | {"url": url(await stack.enter_async_context(over_http(key=header)))}
    with pytest.raises(ConfigError, match="MCP server s: the variable SHOP_KEY is not set"):
        await tools_of(**config)
    for key, cause in [("hunter2", "HTTP 401"), ("hunter2\nx", "SHOP_KEY")]:
        monkeypatch.setenv("SHOP_KEY", key)
        with pytest.raises(ConfigError, match=cause) as refusal:
            await tools_of(**config)
        assert "hunter2" not in str(refusal.value) + caplog.text
    monkeypatch.setenv("SHOP_KEY", "right\n")
    assert [tool.spec.name for tool in await tools_of(**config, tools=["add"])] == ["s_add"]
    with pytest.raises(ConfigError, match="no tool named ad; it has add, meet"):
        await tools_of(**config, tools=["ad"])


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"command": ["./no-such-program"]}, "cannot run ./no-such-program: No such file"),
        ({"command": [sys.executable, "-c", ""]}, "its process ended"),
        (
            {"command": [sys.executable, "-c", "import sys; sys.stdin.read()"], "start_timeout_s": 0.2},
            "0.2 s",
        ),
    ],
)
async def test_a_process_that_cannot_start_says_why(config, cause, tools_of):
    with pytest.raises(ConfigError, match=cause):
        await tools_of(**config)


async def test_an_address_that_serves_nothing_says_so(stack, tools_of):
    port = await stack.enter_async_context(over_http())
    with pytest.raises(ConfigError, match="HTTP 404"):
        await tools_of(url=url(port) + "s")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ConfigError, match=r"did not answer \(ConnectError\)"):
            await tools_of(url=url(closed.getsockname()[1]))
