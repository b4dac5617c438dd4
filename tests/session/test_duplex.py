import json
from contextlib import suppress

import pytest

from talkover.client import End, Failure, Notice, Prompt, Text, dial
from talkover.engines.cascade import ChatModel
from talkover.frames import FrameType
from talkover.testing import Reply, Timing, silence, tone
from tests.calls import (
    as_audio,
    bare_call_in_mid_reply,
    history_of,
    holding_the_gil,
    level,
    new_token,
    seconds_at,
    so_far,
    texts_of,
    until,
    until_true,
    without_audio,
)
from tests.engines.openai.server import scripted
from tests.parrot import VOICE, WORD_S, parrot

TASK = b"duplex00"


@pytest.mark.parametrize(("transport", "frame_ms"), [("tcp_url", 100), ("ws_url", 20)])
async def test_one_gate_then_a_downlink_that_never_pauses(serve_duplex, transport, frame_ms):
    gateway, sim = await serve_duplex(sim={"timing": Timing(created=0.3, lead_in=0)}, frame_ms=frame_ms)
    async with dial(getattr(gateway, transport)) as connection:
        await connection.send(FrameType.AUTH, f"{await new_token(gateway)}##mode:duplex")
        await connection.send(FrameType.AUDIO, tone(0.2), task=TASK)
        await connection.recv()
        gate = await connection.recv()
        frames = [await connection.recv() for _ in range(2)]
        session = await sim.session()
        session.say(Reply("One. Two.", seconds=0.3))
        while len(frames) < 5 or frames[-3].type is not FrameType.END:
            frames.append(await connection.recv())
        assert not any(session.audio), "audio from before the gate reached the provider"
        await connection.send(FrameType.AUDIO, level(5, 0.02, 16_000), task="any id  ")
        await session.until(lambda: any(session.audio))

    assert gate[:3] == (FrameType.LISTEN, TASK, 0)
    assert json.loads(gate.payload) == {
        "taskid": "duplex00",
        "type": "listen",
        "state": "start",
        "mode": "duplex",
    }
    assert [(frame.task, frame.seq) for frame in frames] == [(TASK, seq) for seq in range(len(frames))]
    assert [frame.text for frame in frames if frame.type is not FrameType.AUDIO] == ["One.", "Two.", ""]
    audio = [frame.payload for frame in frames if frame.type is FrameType.AUDIO]
    assert {len(payload) for payload in audio} == {32 * frame_ms}
    assert audio[:2] + audio[-2:] == [bytes(32 * frame_ms)] * 4


async def test_turn_frames_are_refused_or_ignored(serve, place):
    call = await place(await serve(parrot()))
    for kind, payload in [("LISTEN", "{}"), ("SPEAK", "Hi."), ("TEXT", "Hi."), ("END", "")]:
        await call.connection.send(FrameType[kind], payload, task="turn0001")
    assert without_audio(await so_far(call)) == [
        Notice("LISTEN start ignored in duplex mode", task=TASK),
        Failure("duplex 模式暂不支持 SPEAK", task=TASK),
    ]


@pytest.mark.parametrize("engine", ["cascade", "duplex"])
async def test_a_greeting_is_spoken_and_each_caption_follows_its_words(serve, serve_duplex, place, engine):
    greeting = "One two three four. Five six seven eight."
    if engine == "cascade":
        gateway = await serve(parrot(), greeting=greeting)
    else:
        gateway, sim = await serve_duplex(sim={"automatic": False}, greeting=greeting)
    call = await place(gateway)
    if engine == "duplex":
        session = await sim.session()
        assert (await session.expect("speech_text_buffer.commit"))["text"] == greeting
        await session.emit("response.output_audio.started", tts_type="chat_tts_text")
        await session.send_audio(level(VOICE, 8 * WORD_S))
        await session.emit("response.output_audio.done")
    events = await until(call)
    heard = [seconds_at(events[:at], VOICE) for at, event in enumerate(events) if isinstance(event, Text)]
    assert texts_of(events) == ["One two three four.", "Five six seven eight."]
    assert 0.39 < heard[0] < 0.79 < heard[1]


async def test_f10_speech_cuts_a_cascades_reply_and_history_keeps_what_was_played(serve, place, speech):
    words = [f"w{number:03}" for number in range(200)]
    gateway = await serve(parrot("Stop."), greeting=" ".join(words))
    call = await place(gateway)
    old = await until_true(call, lambda events: seconds_at(events, VOICE) > 0.3)
    await call.send_audio(speech + silence(1))
    old += await until(call)
    new = await until(call)
    said = " ".join(texts_of(old))
    assert said.split() == words[: len(said.split())]
    assert len(said.split()) == pytest.approx(seconds_at(old, VOICE) / WORD_S, abs=1.2)
    assert [type(event) for event in without_audio(new)] == [Prompt, Text, End]
    assert seconds_at(new, VOICE) == pytest.approx(WORD_S, abs=0.01)
    assert await history_of(gateway, call.npcid) == [
        ("model", said, True),
        ("user", "Stop.", False),
        ("model", "Stop.", False),
    ]


@pytest.mark.parametrize("mode", ["duplex", "manual"])
async def test_f17_an_error_page_becomes_one_apology(serve, place, stack, speech, caplog, mode):
    server = await stack.enter_async_context(scripted([404, b"<html>" + b"Not found. " * 5000]))
    call = await place(await serve(parrot(model=ChatModel(server.chat))), mode=mode)
    await call.send_audio(speech + silence(1))
    if mode == "manual":
        await call.end_turn()
    events = await until(call)
    assert " ".join(texts_of(events)) == "Sorry, something went wrong."
    assert [event.reason for event in events if isinstance(event, Failure)] == ["turn failed"]
    assert "404" in caplog.text and server.url in caplog.text and "Not found" not in caplog.text


async def test_the_downlink_goes_on_while_python_holds_the_gil(serve):
    gateway = await serve(parrot(), frame_ms=20, greeting="word " * 39)
    async with bare_call_in_mid_reply(gateway) as (device, parser, _):
        with suppress(BlockingIOError):
            parser.feed(device.recv(1 << 20))
        frames = parser.feed(holding_the_gil(device, 1))
    assert seconds_at(as_audio(frames), VOICE) > 0.3
