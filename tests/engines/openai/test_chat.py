import pytest

from talkover.engines.openai.chat import MAX_LINE, MAX_TOOL_ROUNDS, Chat
from talkover.errors import ConfigError, ProviderError
from tests.engines.cascade.fakes import Tools
from tests.engines.openai.server import calls, delta, says, scripted

QUESTION = [{"role": "user", "content": "Hi"}]


async def answer(server, tools=None):
    return "".join([event async for event in server.chat.answer(QUESTION, tools) if isinstance(event, str)])


@pytest.mark.parametrize("path", ["/v1", "/v1/", "/v1/chat/completions"])
async def test_the_request(path, monkeypatch):
    monkeypatch.setenv("CHAT_KEY", "k-123\n")
    async with scripted(says("A", "B"), path=path, model="m", api_key_env="CHAT_KEY") as server:
        assert await answer(server) == "AB"
    assert server.heads[0].startswith("POST /v1/chat/completions ")
    assert "Bearer k-123\r\n" in server.heads[0]
    assert server.bodies == [{"model": "m", "messages": QUESTION, "stream": True}]


async def test_a_stream_may_be_cut_anywhere():
    events = [b": ping\n\n", delta(role="assistant", content=None), b'data:{"choices":[]}\n\n']
    stream = b"".join([*events, *says("故宫\u2028", "!")]).replace(b"\n", b"\r\n")
    async with scripted([bytes([byte]) for byte in stream]) as server:
        assert await answer(server) == "故宫\u2028!"


async def test_parallel_calls_run_together_and_their_results_go_back():
    tools = Tools("a", "b", together=2)
    async with scripted(calls("a", "b"), says("Done.")) as server:
        async for _ in server.chat.answer(QUESTION, tools):
            tools.names = ["c"]
    assert tools.called == [("a", '{"n":0}'), ("b", '{"n":1}')]
    _, request, *results = server.bodies[1]["messages"]
    assert [call["id"] for call in request["tool_calls"]] == ["id-a", "id-b"]
    assert results == [{"role": "tool", "tool_call_id": f"id-{n}", "content": f"{n} done"} for n in "ab"]
    assert [[tool["function"]["name"] for tool in body["tools"]] for body in server.bodies] == [
        ["a", "b"],
        ["c"],
    ]


async def test_the_tool_loop_is_bounded():
    tools = Tools("a")
    async with scripted(calls("a")) as server:
        with pytest.raises(ProviderError, match="called a tool"):
            await answer(server, tools)
    assert len(tools.called) == MAX_TOOL_ROUNDS
    assert [body.get("tool_choice") for body in server.bodies] == [None] * MAX_TOOL_ROUNDS + ["none"]


@pytest.mark.parametrize(
    ("writes", "cause", "retryable"),
    [
        ([401, b"secret"], "HTTP 401", False),
        ([503, b"secret"], "HTTP 503", True),
        ([b"<html>secret</html>"], "without a whole chat stream", False),
        ([delta(content="Cut")], "without a whole chat stream", False),
        ([b"data: secret\n\n"], "not a chat completion chunk", False),
        ([delta(content=["secret"])], "not a chat completion chunk", False),
        (
            [delta(tool_calls=[{"id": "c", "function": {"name": ["a"]}}])],
            "not a chat completion chunk",
            False,
        ),
        ([b'data: {"error":{"message":"secret"}}\n\n'], "mid-answer", False),
        ([b"x" * (MAX_LINE + 1)], "line of over", False),
    ],
)
async def test_failures_name_the_address_and_no_secret(writes, cause, retryable):
    async with scripted(writes, path="/v1?key=secret") as server:
        with pytest.raises(ProviderError, match=cause) as failure:
            await answer(server)
    assert server.url in str(failure.value)
    assert ("secret" in str(failure.value), failure.value.retryable) == (False, retryable)


def test_bad_settings_are_refused(monkeypatch):
    monkeypatch.delenv("CHAT_KEY", raising=False)
    with pytest.raises(ConfigError, match="CHAT_KEY"):
        Chat("http://localhost/v1", api_key_env="CHAT_KEY")
    with pytest.raises(ConfigError, match="must look like"):
        Chat("localhost:11434")
