"""Device tools, faces, pictures and the AUTH parameters that reach an engine."""

import json
from base64 import b64decode

import httpx
import pytest

from talkover.client import Emoji, End, Failure, Notice, Text, ToolCall
from talkover.engines.cascade import ChatModel
from talkover.frames import FrameType, encode_image
from talkover.fronts.device import call as device_call
from talkover.testing import Call, Reply, Turn, tone
from tests.calls import new_token, so_far, texts_of, until, without_audio
from tests.engines.openai.server import calls, says, scripted
from tests.parrot import parrot


def volume(n: int) -> str:
    """Set the volume."""
    return f"now {n}"


def short(text):
    return Reply(text, seconds=0.1)


async def register(call, services):
    message = {"type": "register", "data": {"services": services}}
    await call.connection.send(FrameType.MCP, json.dumps(message), task="mcp00001")


async def next_tool_call(call):
    """Read as a frame, so that the client does not answer it."""
    while (frame := await call.connection.recv()).type is not FrameType.MCP:
        assert frame.type is not FrameType.END
    return frame


@pytest.mark.parametrize("mode", ["duplex", "manual"])
@pytest.mark.parametrize("preamble", ["", "Wait."])
async def test_a_tool_is_offered_to_duplex_and_called_within_the_turn(serve_duplex, place, mode, preamble):
    asks = [Call("volume", {"n": 3}, id="c1"), Call("missing", id="c2"), Call("volume", "{", id="c3")]
    gateway, sim = await serve_duplex(Turn("Louder", Reply(preamble, calls=asks, then=short("Done."))))
    call, session = await place(gateway, mode=mode, tools=[volume]), await sim.session()
    await session.until(lambda: session.config["session"]["tools"])
    [tool] = session.config["session"]["tools"]
    assert (tool["name"], tool["description"]) == ("volume", "Set the volume.")
    assert tool["parameters"]["required"] == ["n"]
    await call.send_audio(tone(0.1))
    task = b"duplex00" if mode == "duplex" else await call.end_turn()
    events = await until(call)
    if mode == "duplex" and preamble:
        events += await until(call)
    assert texts_of(events, Notice) == ["MCP registered 1"]
    assert texts_of(events) == [preamble] * bool(preamble) + ["Done."]
    assert [(e.name, e.arguments, e.task) for e in events if isinstance(e, ToolCall)] == [
        ("volume", {"n": 3}, task)
    ]
    results = [json.loads(session.tool_results[ask.id]) for ask in asks]
    assert results[0] == {"success": True, "data": "now 3"}
    assert [result["success"] for result in results[1:]] == [False, False]


async def test_a_tool_that_never_answers_fails_and_its_late_answer_is_harmless(serve_duplex, place):
    ask = Reply(calls=[Call("self_lamp", {"say": "##END"}, id="c1")], then=short("No luck."))
    gateway, sim = await serve_duplex(Turn("Lamp", ask), tool_timeout_s=0.2)
    call, session = await place(gateway, mode="manual"), await sim.session()
    await register(call, {"old": {}})
    await register(call, {"self.lamp": {"description": "A lamp."}})
    await call.send_audio(tone(0.1))
    await call.end_turn()
    data = json.loads((await next_tool_call(call)).payload)["data"]
    assert (data["method"], data["params"]) == ("self.lamp", {"say": "##END"})
    assert [tool["name"] for tool in session.config["session"]["tools"]] == ["self_lamp"]
    assert texts_of(await until(call)) == ["No luck."]
    assert "0.2 s" in json.loads(session.tool_results["c1"])["error"]
    late = {"type": "result", "data": {"call_id": data["call_id"], "result": {"success": True}}}
    await call.connection.send(FrameType.MCP, json.dumps(late))
    assert await so_far(call) == []


async def test_a_cancelled_turns_tool_does_not_hold_up_the_next_turn(serve_duplex, place):
    gateway, sim = await serve_duplex(Turn("Lamp", Reply(calls=[Call("lamp", id="c1")])), tool_timeout_s=600)
    call, session = await place(gateway, mode="manual"), await sim.session()
    await register(call, {"lamp": {}})
    await call.send_audio(tone(0.1))
    first = await call.end_turn()
    call_id = json.loads((await next_tool_call(call)).payload)["data"]["call_id"]
    await call.speak("Hi.")
    assert await until(call) == [End(task=first)]
    assert texts_of(await until(call)) == ["Hi."]
    result = {"type": "result", "data": {"call_id": call_id, "result": "lit"}}
    await call.connection.send(FrameType.MCP, json.dumps(result))
    await session.until(lambda: session.tool_results == {"c1": '"lit"'})


async def test_a_cascades_model_calls_a_device_tool_before_the_end_frame(serve, place, stack):
    server = await stack.enter_async_context(scripted(calls("volume"), says("Muted.")))
    call = await place(await serve(parrot(model=ChatModel(server.chat))), mode="manual", tools=[volume])
    await call.send_text("Mute")
    assert [type(event) for event in without_audio(await until(call))] == [Notice, ToolCall, Text, End]
    assert server.bodies[0]["tools"][0]["function"]["name"] == "volume"
    assert json.loads(server.bodies[1]["messages"][-1]["content"]) == {"success": True, "data": "now 0"}


async def test_each_emoji_style(serve, place, speech):
    gateway = await serve(parrot("I am so worried"))
    styles = {
        "false": [],
        "true": [{"emoji": "shocked"}],
        "dimi": [{"emoji": "shocked", "playSound": 1}, {"emoji": "shocked"}],
        "dimi2": [{"emoji": "shocked"}] * 2,
        "jfb": [{"emoji": "anxious"}] * 2,
    }
    for style, expected in styles.items():
        call = await place(gateway, mode="manual", emoji_mode=style)
        await call.send_audio(speech)
        task, faces = await call.end_turn(), []
        while (frame := await call.connection.recv()).type is not FrameType.END:
            if frame.type is FrameType.EMOJI:
                faces.append((frame.task, frame.seq, json.loads(frame.payload)))
        assert faces == [(task, 0, face) for face in expected], style


async def test_duplex_has_faces_too(serve_duplex, place):
    gateway, sim = await serve_duplex()
    call = await place(gateway, emoji_mode="true")
    (await sim.session()).say(short("哈哈，真好笑。"))
    assert [e for e in await until(call) if isinstance(e, Emoji)] == [Emoji("laughing", task=b"duplex00")]


async def test_voiceid_overrides_the_characters_voice_and_lang_reaches_the_model(serve_duplex, place):
    gateway, sim = await serve_duplex()
    token = await new_token(gateway, instructions="Be a pirate.", voice="gruff")
    for parameters in ({"lang": "default"}, {"voiceid": "soft (new)", "lang": "中文"}):
        await place(gateway, token, **parameters)
    plain, wished = (session.config["session"] for session in sim.sessions)
    assert (plain["audio"]["output"]["voice"], plain["instructions"]) == ("gruff", "Be a pirate.")
    assert wished["audio"]["output"]["voice"] == "soft (new)"
    assert wished["instructions"].startswith("Be a pirate.") and "中文" in wished["instructions"]


def jpeg(fill):
    return b"\xff\xd8\xff" + fill * 600 + b"\xff\xd9"


@pytest.fixture
async def seeing(serve, stack):
    """A gateway whose model can see, and a function that asks it and gives the text and picture it got."""
    server = await stack.enter_async_context(scripted(says("Nice.")))

    async def look(call):
        await call.send_text("What is this?")
        assert not [event for event in await until(call) if isinstance(event, Failure)]
        content = server.bodies[-1]["messages"][-1]["content"]
        if isinstance(content, str):
            return content, None
        *texts, image = content
        return " ".join(part["text"] for part in texts), b64decode(
            image["image_url"]["url"].partition(",")[2]
        )

    return await serve(parrot(model=ChatModel(server.chat, sees=True))), look


async def test_the_newest_whole_picture_reaches_the_model_while_it_counts(seeing, place, monkeypatch):
    gateway, look = seeing
    call = await place(gateway, mode="manual")
    assert await look(call) == ("What is this?", None)
    await call.send_image(jpeg(b"older"))
    await call.send_image(jpeg(b"##END"))
    head, _, *tail = encode_image("img00009", jpeg(b"holed"))
    await call.connection.write(b"".join([head, *tail]))
    assert await look(call) == ("What is this?", jpeg(b"##END"))
    monkeypatch.setattr(device_call, "IMAGE_LIFETIME_S", 0)
    await call.send_image(jpeg(b"brief"))
    assert await look(call) == ("What is this?", None)


async def test_resolution_goes_to_the_model_with_the_picture(seeing, place):
    gateway, look = seeing
    call = await place(gateway, mode="manual", resolution="448 (long side)")
    assert await look(call) == ("What is this?", None)
    await call.send_image(jpeg(b"photo"))
    text, _ = await look(call)
    assert "What is this?" in text and "448 (long side)" in text


async def test_an_upload_reaches_its_characters_live_and_next_calls_and_no_other(seeing, place):
    gateway, look = seeing
    token = await new_token(gateway)
    live, stranger = await place(gateway, token, mode="manual"), await place(gateway, mode="manual")
    async with httpx.AsyncClient(trust_env=False, headers={"Authorization": f"Bearer {token}"}) as http:
        answer = await http.post(f"{gateway.url}/duplex/upload", files={"file": jpeg(b"photo")})
    assert answer.json()["status"] == "ok"
    later = await place(gateway, token, mode="manual")
    assert [(await look(call))[1] for call in (live, later, stranger)] == [jpeg(b"photo")] * 2 + [None]
