"""A model device in conversation with a gateway."""

import asyncio

import httpx
import pytest

from talkover.errors import ProtocolError
from talkover.fronts.xiaozhi import call
from talkover.testing import Call, Reply, Turn
from tests.agents import command, stays
from tests.calls import eventually, history_of
from tests.models import SMALL, recording, transcribe
from tests.parrot import Ears, parrot

LONG = " ".join(["word"] * 200) + "."
JPEG = b"\xff\xd8\xff picture \xff\xd9"


async def stops(device, count=1, timeout_s=30):
    await device.until(lambda: device.count("tts", "stop") >= count, timeout_s)


async def ask(device, mode, speech):
    if mode == "manual" or device.state != "listening":
        device.listen(mode)
    await device.say(speech)
    if mode == "manual":
        device.release()


def said(device):
    return [text for _, text in device.subtitles]


def fields(device, kind, name):
    return [message[name] for message in device.messages if message["type"] == kind]


@pytest.mark.parametrize(("mode", "version"), [("auto", 1), ("manual", 2), ("realtime", 3)])
async def test_two_rounds_on_a_cascade(serve, dial, word, mode, version):
    device = await dial(await serve(parrot("Wow good day. Well met.")), version=version)
    for number in (1, 2):
        await ask(device, mode, bytes(3840) + word)
        await stops(device, number)
    assert said(device) == ["Wow good day.", "Well met."] * 2
    assert fields(device, "stt", "text") == ["Wow good day. Well met."] * 2
    assert fields(device, "llm", "emotion") == ["surprised"] * 2
    assert (device.dropped, device.early_stops, device.count("tts", "start")) == (0, 0, 2)
    assert len(device.packets) >= 2 * 0.5 / 0.06
    assert device.subtitles[0][0] == 0 and device.subtitles[1][0] in (4, 5), "the second begins at 0.3 s"


@pytest.mark.parametrize("mode", ["auto", "manual", "realtime"])
async def test_f7_a_providers_reply_is_heard_to_its_padded_end(serve_duplex, dial, word, mode):
    gateway, _ = await serve_duplex(Turn("Hello", Reply("Hi there.", seconds=1.01)))
    device = await dial(gateway)
    await ask(device, mode, word)
    await stops(device)
    assert (len(device.packets), device.dropped, device.early_stops) == (17, 0, 0)
    assert said(device) == ["Hi there."]
    assert await history_of(gateway, device.npcid) == [
        ("user", "Hello", False),
        ("model", "Hi there.", False),
    ]


async def test_a_providers_audio_does_not_wait_for_the_end_of_its_sentence(serve_duplex, dial, word):
    gateway, _ = await serve_duplex(Turn("Go on", Reply("One long sentence.", seconds=60)))
    device = await dial(gateway)
    await ask(device, "auto", word)
    await device.until(lambda: device.packets)
    assert not device.subtitles


async def test_f6_a_stall_of_two_seconds_loses_no_packet(serve_duplex, dial, word):
    """The full 30 s run on a simulated clock, in rust/core/tests/media/spurts.rs."""
    gateway, _ = await serve_duplex(Turn("Go on", Reply("A long tale.", seconds=2.99)))
    device = await dial(gateway)
    await ask(device, "manual", word)
    await device.until(lambda: len(device.packets) > 6)
    device.stall(2)
    await stops(device)
    assert (len(device.packets), device.dropped, device.early_stops) == (50, 0, 0)


async def test_the_model_drops_what_the_firmware_drops(serve, dial):
    device = await dial(await serve(parrot()))
    device._on_audio(b"idle")
    device._on_text({"type": "tts", "state": "start"})
    device._on_audio(b"too soon")
    device._speaking_from, device._ends_at = 0, device._ends_at + 60
    for _ in range(25):
        device._on_audio(b"burst")
    device._on_text({"type": "tts", "state": "stop"})
    assert (device.packets, device.dropped, device.early_stops) == ([b"burst"] * 20, 7, 1)
    device._on_text({"type": "tts", "state": "start"})
    assert (device.packets, device.dropped) == ([], 27)


@pytest.mark.parametrize("mode", ["manual", "realtime"])
async def test_f13_an_aborted_turn_calls_no_tool_and_stays_silent(serve_duplex, dial, word, mode):
    gateway, sim = await serve_duplex(Turn("Louder", Reply("Turning it up.", seconds=60)))
    device = await dial(gateway, tools={"self.louder": lambda: True})
    await ask(device, mode, word)
    await device.until(lambda: device.packets)
    device.abort()
    await stops(device)
    assert (await command(await sim.session(), "self_louder", "{}"))["kind"] == "rejected"
    await stays(lambda: device.count("tts", "start") == 1 and not device.dropped, 0.3)
    assert "tools/call" not in [request["method"] for request in device.mcp.requests]


@pytest.mark.parametrize("mode", ["auto", "realtime"])
async def test_an_abort_ends_the_reply_and_the_call_goes_on(serve, dial, word, mode):
    gateway = await serve(parrot("Yes."))
    device = await dial(gateway)
    device.listen(mode)
    device.type(LONG)
    await device.until(lambda: len(device.packets) > 5)
    device.abort()
    await stops(device)
    await device.say(bytes(9600) + word)
    await stops(device, 2)
    assert len(device.packets) < 150 and said(device)[-1] == "Yes."
    history = await history_of(gateway, device.npcid)
    assert [cut for _, _, cut in history] == [False, True, False, False]
    device.abort()
    await stops(device, 3)


async def test_speech_interrupts_in_realtime(serve, dial, word):
    device = await dial(await serve(parrot("Stop that.")))
    device.listen("realtime")
    device.type(LONG)
    await device.until(lambda: len(device.packets) > 5)
    await device.say(word)
    await device.until(lambda: said(device)[-1] == "Stop that." and device.state == "listening")
    assert len(device.packets) < 200 and device.dropped == 0


async def test_text_typed_over_a_reply_is_no_wake_word(serve, dial):
    device = await dial(await serve(parrot()))
    device.listen("auto")
    device.type(LONG)
    await device.until(lambda: device.packets)
    device.abort()
    device.type("Enough.")
    device.listen("auto")
    await device.until(lambda: said(device)[-1] == "Enough.")


async def test_a_wake_words_burst_is_no_question_in_realtime_either(serve, dial, word):
    ears = Ears("What?")
    device = await dial(await serve(parrot(recognizer=ears)))
    device.listen("realtime")
    device.release()
    device.wake("realtime", before=word * 8)
    await device.say(bytes(9600) + word)
    await stops(device)
    assert len(word) / 2 < len(ears.audio) < len(word) * 8 and device.count("stt") == 1


async def test_the_wake_word_is_no_question_and_gets_the_greeting(serve, dial, word):
    ears = Ears("What?")
    device = await dial(await serve(parrot(recognizer=ears), greeting="I am here."))
    device.wake("auto", before=word * 5)
    await stops(device)
    assert (said(device), device.count("stt"), ears.audio) == (["I am here."], 0, b"")


async def test_auto_mode_listens_on_after_a_turn_with_no_answer(serve, dial, word):
    ears = Ears("")
    gateway = await serve(parrot(recognizer=ears))
    device = await dial(gateway)
    await ask(device, "auto", word + bytes(12_800))
    await eventually(lambda: ears.audio and not any(c.session.turn for c in gateway.calls._all))
    assert device.count("tts", "start") == 0
    ears.hears = "Now."
    await device.say(bytes(3840) + word)
    await stops(device)
    assert said(device) == ["Now."]


async def test_the_mode_may_change_and_the_provider_keeps_the_history(serve_duplex, dial, word):
    gateway, sim = await serve_duplex(*[Turn("Hello", Reply("Hi.", seconds=0.1))] * 4)
    device = await dial(gateway)
    for number, mode in enumerate(["manual", "auto", "realtime", "manual"], 1):
        await asyncio.sleep(0.15)
        device.listen(mode)
        await ask(device, mode, word)
        await stops(device, number)
    assert len(await history_of(gateway, device.npcid)) == 8
    assert len(sim.sessions) == 3 and (device.dropped, device.count("alert")) == (0, 0)
    assert [len(c.session.brief.history) for c in gateway.calls._all] == [8]


async def test_an_engine_that_reads_no_text_says_so(serve_duplex, dial):
    device = await dial((await serve_duplex())[0])
    device.type("Hello")
    await device.until(lambda: device.count("alert"))
    assert fields(device, "alert", "message") == ["this engine cannot answer typed text"]


async def test_an_agent_uses_tools_from_every_page_and_none_that_was_not_listed(serve, dial):
    def set_volume(volume: int):
        if volume > 100:
            raise ValueError('"volume" is too high')
        return f"now {volume}"

    def filler():
        pass

    filler.__doc__ = "x" * 3000
    results = []

    async def agent(task):
        for name, volume in [("self_set_volume", 70), ("self_set_volume", 200), ("self.reboot", 0)]:
            results.append(await task.tools.call(name, {"volume": volume}))
        return "Done."

    tools = {f"self.filler{n}": filler for n in range(5)} | {"self.set_volume": set_volume}
    device = await dial(await serve(parrot(), agent=agent), tools=tools)
    device.type("Louder")
    await stops(device)
    assert said(device) == ["Done."] and results[0] == '"now 70"'
    assert "is too high" in results[1] and "no tool named" in results[2]
    methods = [request["method"] for request in device.mcp.requests]
    assert methods == ["initialize", *["tools/list"] * 3, *["tools/call"] * 2]


async def test_a_providers_model_calls_a_tool_within_one_spell_of_speaking(serve_duplex, dial, word):
    gateway, _ = await serve_duplex(Turn("Louder", Reply(calls=[Call("self_louder")], then="It is.")))
    called = []
    device = await dial(gateway, tools={"self.louder": lambda: called.append(1)})
    await ask(device, "auto", word)
    await stops(device)
    assert (called, said(device), device.count("tts", "start")) == ([1], ["It is."], 1)


@pytest.mark.parametrize("mode", ["auto", "manual", "realtime"])
async def test_a_frontend_agents_result_follows_the_models_own_words(serve_duplex, dial, word, mode):
    go = asyncio.Event()

    async def agent(task):
        await go.wait()
        return await task.tools.call("self_battery") and "Booked."

    delegation = Reply(calls=[Call("realtime_delegation", {"input": "Book it"})], then="On it.")
    gateway, _ = await serve_duplex(
        Turn("Book it", delegation), agent=agent, interaction_mode="frontend-agent"
    )
    asked = []
    device = await dial(gateway, tools={"self.battery": lambda: asked.append(1)})
    await ask(device, mode, word)
    await stops(device)
    go.set()
    await stops(device, 2)
    assert (said(device), asked, device.dropped, device.early_stops) == (["On it.", "Booked."], [1], 0, 0)
    assert "thinking" in fields(device, "llm", "emotion")


async def test_a_photo_reaches_the_agent(serve, dial):
    async def agent(task):
        return f"It has {len(task.newest_image())} bytes."

    device = await dial(await serve(parrot(), agent=agent))
    vision = device.mcp.requests[0]["params"]["capabilities"]["vision"]
    device.listen("auto")
    form = {"data": {"question": "What is it?"}, "files": {"file": ("camera.jpg", JPEG)}}
    async with httpx.AsyncClient(trust_env=False) as http:
        assert (await http.post(vision["url"], **form)).status_code == 401
        taken = await http.post(vision["url"], headers={"Authorization": f"Bearer {vision['token']}"}, **form)
    assert taken.json()["success"]
    device.type("Look")
    await stops(device)
    assert said(device) == [f"It has {len(JPEG)} bytes."]


@pytest.mark.parametrize("mode", [None, "auto", "realtime"])
async def test_a_push_is_spoken(serve, dial, mode):
    gateway = await serve(parrot())
    device = await dial(gateway)
    if mode:
        device.listen(mode)
    await gateway.store.tasks.push(device.npcid, "Tea is ready.", 5)
    gateway.calls.on_push(device.npcid)
    await stops(device)
    assert (said(device), device.dropped, device.early_stops) == (["Tea is ready."], 0, 0)


async def test_a_tasks_result_waits_for_the_next_connection(serve, dial):
    begun, go = asyncio.Event(), asyncio.Event()

    async def agent(task):
        begun.set()
        await go.wait()
        return "Booked."

    gateway = await serve(parrot(), agent=agent)
    device = await dial(gateway)
    device.type("Book it")
    await begun.wait()
    await device.hang_up()
    await eventually(lambda: not gateway.calls.live)
    go.set()
    await device.connect()
    device.listen("auto")
    await stops(device)
    assert said(device) == ["Booked."]


async def test_keepalives_come_until_nobody_has_spoken_for_too_long(serve, dial, monkeypatch):
    assert call.HEARTBEAT_S < 120 / 2
    monkeypatch.setattr(call, "HEARTBEAT_S", 0.05)
    device = await dial(await serve(parrot(), idle_timeout_s=1))
    device.listen("auto")
    await device.until(lambda: device.state == "closed")
    assert device.count("keepalive") > 1 and not device.count("alert")


async def test_bad_messages_do_no_harm(serve, dial):
    gateway = await serve(parrot())
    device = await dial(gateway, version=3)
    for text in (b"", b"[", b"[]", b'{"type":"mcp","payload":{"id":[],"result":1}}', b'{"type":"iot"}'):
        device.send_text(text)
    device.send("listen", state="stop")
    device.send("listen", state="start", mode=["auto"])
    for junk in (b"", b"\0", b"\0\0\xff\xff", b"\0\0\0\2\xff\xff"):
        device._socket.send_binary(junk)
    device.type("Still here.")
    await stops(device)
    assert said(device) == ["Still here."] and "mode must be" in fields(device, "alert", "message")[0]
    await device.hang_up()
    device.version = 4
    with pytest.raises(ProtocolError, match="version 1, 2 or 3"):
        await device.connect()


@pytest.mark.models
async def test_real_models_hear_and_answer(serve, dial):
    gateway = await serve(local=SMALL.model_dump(exclude_unset=True), vad_silence_ms=700)
    device = await dial(gateway)
    device.wake("auto")
    await device.say(recording("capital"))
    await device.until(lambda: len(device.packets) > 50 or device.count("tts", "stop"), 120)
    assert "capital" in fields(device, "stt", "text")[0].lower() and device.dropped == 0
    words = [
        set(text.lower().replace(".", " ").split())
        for text in (await transcribe(device.audio), said(device)[0])
    ]
    assert len(words[0] & words[1]) >= min(2, len(words[1]))
