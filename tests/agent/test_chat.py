import asyncio

import pytest

from talkover.agent.chat import INSTRUCTIONS, ChatAgent
from talkover.agent.tables import ChatAgentConfig
from talkover.agent.task import Task
from talkover.agent.toolkit import Toolkit
from talkover.engines.base import Message
from talkover.errors import ProviderError
from tests.engines.openai.server import HANG, calls, delta, says, scripted


async def count(n: int):
    """Count on."""
    return n + 1


@pytest.fixture
def ready(stack):
    async def start(*answers, **config):
        server = await stack.enter_async_context(scripted(*answers))
        agent = ChatAgent(ChatAgentConfig(url=server.url, **config))
        stack.push_async_callback(agent.aclose)
        return agent.run, server

    return start


@pytest.mark.parametrize("vision", [False, True])
async def test_it_shows_the_model_the_task_and_streams_around_tool_calls(ready, vision):
    run, server = await ready([delta(content="Wait"), *calls("count")], says("It is one."), vision=vision)
    history = [Message("user", "Hi"), Message("model", "Hello")]
    task = Task("Count", tools=Toolkit.of(count), history=history, instructions="Arr.", image=lambda: b"jpg")
    assert [text async for text in run(task)] == ["Wait", "\n", "It is one."]
    system, *past, question, _, result = (message["content"] for message in server.bodies[1]["messages"])
    assert (system, past, result) == (f"{INSTRUCTIONS}\n\nArr.", ["Hi", "Hello"], "1")
    assert question[1]["image_url"]["url"].endswith("anBn") if vision else question == "Count"


async def test_a44_a_delegated_task_comes_in_its_envelope_and_progress_is_not_its_result(ready):
    run, server = await ready([delta(content="Wait"), *calls("count")], says("It is ", "one."))
    task, progress = Task("Count", tools=Toolkit.of(count), delegated=True), []
    task.report = progress.append
    assert [text async for text in run(task)] == ["It is one."]
    assert progress == ["Wait", "Using count."]
    assert server.bodies[0]["messages"][-1]["content"].startswith("<realtime_delegation>")


async def test_a_later_message_stops_calls_that_the_model_made_without_it(ready):
    run, server = await ready([delta(content="Booking"), *calls("book")], says("Not booked."))
    booked = []

    async def book(n: int):
        booked.append(n)

    task = Task("Book it", tools=Toolkit.of(book))
    answer = run(task)
    assert await anext(answer) == "Booking"
    task.send("No, wait")
    assert [text async for text in answer] == ["\n", "Not booked."]
    assert not booked
    assert [message["content"] for message in server.bodies[1]["messages"][-2:]] == ["Booking", "No, wait"]


async def test_a_message_that_comes_while_a_tool_runs_follows_its_result(ready):
    async def slow(n: int):
        task.send("In French")

    run, server = await ready(calls("slow"), says("Fini."))
    task = Task("Go", tools=Toolkit.of(slow), delegated=True)
    assert [text async for text in run(task)] == ["Fini."]
    result, update = server.bodies[1]["messages"][-2:]
    assert (result["role"], update["content"]) == ("tool", task.prompt("In French"))


async def test_rounds_are_limited(ready):
    run, server = await ready(calls("count"), max_rounds=7)
    with pytest.raises(ProviderError, match="none was allowed"):
        await anext(run(Task("Go", tools=Toolkit.of(count))))
    assert [body.get("tool_choice") for body in server.bodies] == [None] * 7 + ["none"]


async def test_closing_it_stops_the_model(ready):
    run, server = await ready([delta(content="One"), HANG])
    answer = run(Task("Go", tools=Toolkit.of()))
    assert await anext(answer) == "One"
    await answer.aclose()
    await asyncio.wait_for(server.left.wait(), 20)
