import pytest

from talkover.engines.base import Message
from talkover.engines.cascade import ChatModel
from talkover.engines.cascade.engine import APOLOGY
from tests.engines.cascade.fakes import Tools, Voice, cascade, talking, until
from tests.engines.openai.server import HANG, calls, delta, says, scripted


async def request(settings, **brief):
    """What the server is sent for the question `Now?`."""
    async with scripted(says("Yes.")) as server:
        async with talking(cascade(model=ChatModel(server.chat, **settings)), **brief) as session:
            session.conversation.ask("Now?")
            await session.answered()
        return server.bodies[0]


async def test_the_model_gets_the_calls_instructions_and_the_latest_whole_rounds():
    said = [
        ("user", "x" * 30),
        ("model", "Old."),
        ("user", "A"),
        ("model", "B"),
        ("user", "C"),
        ("model", ""),
    ]
    history = [Message(*message) for message in said]
    body = await request({"instructions": "Usual", "history_chars": 20}, history=history, instructions="Own")
    assert [(message["role"], message["content"]) for message in body["messages"]] == [
        ("system", "Own"),
        ("user", "A"),
        ("assistant", "B"),
        ("user", "C Now?"),
    ]


@pytest.mark.parametrize("able", [False, True])
async def test_images_and_tools_go_only_to_a_model_that_can_use_them(able):
    body = await request({"sees": able, "calls_tools": able}, image=lambda: b"\xff\xd8", tools=Tools("look"))
    parts = [
        {"type": "text", "text": "Now?"},
        {"type": "image_url", "image_url": {"url": "data:image/jpeg;base64,/9g="}},
    ]
    assert body["messages"] == [{"role": "user", "content": parts if able else "Now?"}]
    assert ("tools" in body) == able
    assert cascade(model=ChatModel(None, sees=able)).sees_images == able


async def test_text_before_a_tool_call_is_spoken_while_the_tool_runs():
    tools = Tools("look", together=2)
    async with (
        scripted([delta(content="One moment."), *calls("look")], says("Sunny.")) as server,
        talking(cascade(model=ChatModel(server.chat)), tools=tools) as session,
    ):
        session.conversation.ask("Weather?")
        await until(lambda: tools.called)
        assert session.replies() == ["One moment."]
        await tools.barrier.wait()
        await session.answered()
    assert session.replies() == ["One moment. Sunny."]


async def test_interrupt_hangs_up_on_the_server():
    async with (
        scripted([delta(content="One. Two"), HANG]) as server,
        talking(cascade(model=ChatModel(server.chat))) as session,
    ):
        session.conversation.ask("Count")
        await until(session.replies)
        session.conversation.interrupt()
        await until(server.left.is_set)
    assert session.replies() == ["One."]


async def test_f17_an_error_page_is_not_read_aloud():
    voice = Voice()
    async with (
        scripted([404, b"<p>Not found.</p>" * 3000], says("Fine.")) as server,
        talking(cascade(model=ChatModel(server.chat), voice=voice)) as session,
    ):
        session.conversation.ask("One")
        session.conversation.ask("Two")
        await session.answered(2)
    assert voice.asked == [APOLOGY, "Fine."]
    assert [end.error_code for end in session.ends("assistant")] == ["404", None]
    (error,) = session.errors
    assert f"{server.url}/v1/chat/completions answered HTTP 404" in str(error)
