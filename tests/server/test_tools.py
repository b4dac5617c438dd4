"""Tools from the settings, on real calls."""

import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from talkover.client import ToolCall, connect
from talkover.engines.cascade import ChatModel
from talkover.errors import ConfigError
from talkover.server.config import load_settings
from talkover.testing import Call, Reply, Turn
from tests.agent.mcp_server import over_http
from tests.calls import eventually, new_token, so_far, texts_of, until, until_true
from tests.engines.cascade.fakes import Model, cascade, forever
from tests.engines.openai.server import DONE, calls, delta, says, scripted

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


@pytest.fixture
def results_of(serve_duplex, speech):
    """Has the simulated model make `made` in one turn, and returns what it got back."""

    async def run(*made, device=(), **settings):
        gateway, sim = await serve_duplex(Turn("Go", Reply(calls=made, then="Done.")), **settings)
        async with connect(gateway.tcp_url, await new_token(gateway), mode="manual", tools=device) as call:
            await call.send_audio(speech)
            await call.end_turn()
            assert texts_of(await until(call)) == ["Done."]
        return [json.loads(result) for result in sim.sessions[0].tool_results.values()]

    return run


async def test_a1_with_no_agent_the_duplex_model_calls_every_kind_of_tool(stack, results_of):
    def isleap(year: int):
        return "the device's"

    port = await stack.enter_async_context(over_http())
    assert await results_of(
        Call("isleap", {"year": 2100}),
        Call("isleap_2", {"year": 2100}),
        Call("isleap_2", {"year": "next"}),
        Call("sums_add", {"a": 1, "b": 2}),
        device=[isleap],
        tools=["calendar:isleap"],
        mcp={"sums": {"url": f"http://127.0.0.1:{port}/mcp"}},
    ) == [
        False,
        {"success": True, "data": "the device's"},
        {"success": False, "error": "bad arguments: year: must be of type 'integer'"},
        {"result": 3},
    ]


async def test_a1_with_no_agent_the_cascade_calls_them_too(stack, serve, tmp_path, monkeypatch):
    def lamp(n: int):
        return "lit"

    (tmp_path / "own_tools.py").write_text("def count(n: int):\n    return n + 7\n\nALL = [count]\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TALKOVER_TOOLS", "own_tools:ALL, calendar:isleap")
    server = await stack.enter_async_context(scripted(calls("count", "lamp"), says("Done.")))
    gateway = await serve(cascade(model=ChatModel(server.chat)))
    async with connect(gateway.tcp_url, await new_token(gateway), mode="manual", tools=[lamp]) as call:
        await call.send_text("Go")
        assert texts_of(await until(call)) == ["Done."]
    assert [tool["function"]["name"] for tool in server.bodies[0]["tools"]] == ["count", "isleap", "lamp"]
    results = [message["content"] for message in server.bodies[1]["messages"][-2:]]
    assert results == ["7", '{"success":true,"data":"lit"}']


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tools": ["calendar"]}, "must look like module:name"),
        ({"tools": ["no_such_module:x"]}, "No module named 'no_such_module'"),
        ({"tools": ["calendar:leap"]}, "nothing named leap"),
        ({"tools": ["math:pi"]}, "must be a function"),
        ({"tools": ["calendar:isleap"] * 2}, "two tools are named isleap"),
        ({"mcp": {"a": {}}}, "mcp.a .*either command or url"),
        ({"mcp": {"a": {"command": "npx -y server"}}}, r'mcp.a.command .*\["python", "server.py"\]'),
        ({"mcp": {"a": {"command": ["x"], "api_key_env": "K"}}}, "a command takes pass_env"),
        ({"mcp": {"a": {"command": ["x"], "env": {"K": "v"}}}}, "unknown setting mcp.a.env"),
        ({"mcp": {"a": {"command": ["./absent"]}, "b": {"command": ["cat"]}}}, "server a: cannot run"),
    ],
)
async def test_a_tool_that_cannot_be_offered_stops_the_start(serve, settings, cause):
    with pytest.raises(ConfigError, match=cause):
        await serve(cascade(), **settings)


async def test_the_sdk_is_needed_only_for_mcp_servers(serve, monkeypatch):
    check = "import sys, talkover.server.gateway; sys.exit('mcp' in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
    monkeypatch.delitem(sys.modules, "talkover.agent.mcp", raising=False)
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(ConfigError, match=r"talkover\[mcp\]"):
        await serve(cascade(), mcp={"a": {"command": ["cat"]}})


async def test_the_function_tools_example(results_of, monkeypatch):
    monkeypatch.chdir(ROOT / "examples" / "function_tools")
    booking = Call("book_table", {"name": "A guest", "guests": 6, "hour": 19})
    assert await results_of(booking, booking, Call("free_tables", {"guests": 4, "hour": 19})) == [
        "Booked the cellar table.",
        {"success": False, "error": "No table is free then. Offer another hour."},
        ["garden"],
    ]


async def test_the_mcp_server_example(results_of, monkeypatch):
    monkeypatch.chdir(ROOT / "examples" / "mcp_server")
    assert await results_of(Call("shopping_add", {"item": "milk"})) == [{"result": ["milk"]}]


async def test_the_ready_agent_example(stack, serve_duplex, speech, monkeypatch):
    monkeypatch.chdir(ROOT / "examples" / "ready_agent")
    request = {"index": 0, "id": "1", "function": {"name": "isleap", "arguments": '{"year": 2100}'}}
    server = await stack.enter_async_context(
        scripted([delta(tool_calls=[request]), DONE], says("It is not."))
    )
    gateway, sim = await serve_duplex(Turn("Is 2100 a leap year?"), chat_agent={"url": server.url})
    async with connect(gateway.tcp_url, await new_token(gateway), mode="manual") as call:
        await call.send_audio(speech)
        await call.end_turn()
        assert texts_of(await until(call)) == ["It is not."]
    _, question, _, result = (message["content"] for message in server.bodies[1]["messages"])
    assert (server.bodies[1]["model"], question, result) == ("qwen3", "Is 2100 a leap year?", "false")
    assert not sim.sessions[0].setup.session.tools


async def test_a36_the_ready_agent_takes_a_delegation_with_tools_that_the_voice_model_never_sees(
    stack, serve_duplex, speech
):
    def lamp(n: int):
        return "lit"

    port = await stack.enter_async_context(over_http())
    script = [delta(content="Looking."), *calls("lamp")], says("The lamp is on.")
    server = await stack.enter_async_context(scripted(*script))
    gateway, sim = await serve_duplex(
        Turn(
            "Light, please", Reply(calls=[Call("realtime_delegation", {"input": "Light it"})], then="On it.")
        ),
        interaction_mode="frontend-agent",
        chat_agent={"url": server.url},
        mcp={"sums": {"url": f"http://127.0.0.1:{port}/mcp", "tools": ["add"]}},
    )
    async with connect(gateway.tcp_url, await new_token(gateway), tools=[lamp]) as call:
        await call.send_audio(speech + bytes(32_000))
        events = await until_true(call, lambda events: len(texts_of(events)) == 2)
    assert texts_of(events) == ["On it.", "The lamp is on."]
    assert [tool["function"]["name"] for tool in server.bodies[0]["tools"]] == ["sums_add", "lamp"]
    assert server.bodies[1]["messages"][-1]["content"] == '{"success":true,"data":"lit"}'
    offered = {tool["name"] for tool in sim.sessions[0].setup.session.tools}
    assert offered == {"realtime_delegation", "send_task_message", "cancel_task"}


async def test_a_device_is_not_called_outside_a_turn(serve, caplog):
    def lamp(): ...

    gateway = await serve(cascade(model=(model := Model("Yes."))))
    async with connect(gateway.tcp_url, await new_token(gateway), mode="manual", tools=[lamp]) as call:
        await call.send_text("Go")
        await until(call)
        await so_far(call)
        assert "cannot be called now" in await model.briefs[-1].tools.call("lamp", "")
    assert "raised" not in caplog.text


async def test_a_call_of_a_device_that_hangs_up_fails_without_waiting_for_its_time_out(serve):
    async def lamp():
        await asyncio.Event().wait()

    gateway = await serve(cascade(model=(model := Model(forever))), tool_timeout_s=600)
    async with connect(gateway.tcp_url, await new_token(gateway), mode="manual", tools=[lamp]) as call:
        await call.send_text("Go")
        await eventually(lambda: model.running)
        [session] = gateway.desk._sessions[call.npcid]
        result = asyncio.create_task(session.toolkit.call("lamp"))  # as a task does, which outlives the call
        await until(call, ToolCall)
    assert "hung up" in await asyncio.wait_for(result, 20)


def test_the_manuals_settings_load(tmp_path):
    manual = (ROOT / "docs" / "tools.md").read_text()
    (file := tmp_path / "talkover.toml").write_text("".join(re.findall("```toml(.*?)```", manual, re.DOTALL)))
    settings = load_settings(file)
    assert settings.tools
    for table in (*settings.mcp.values(), settings.chat_agent):
        assert all(f"`{key}`" in manual for key in type(table).model_fields)
