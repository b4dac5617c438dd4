import asyncio
from dataclasses import replace

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from talkover._core import OpusEncoder
from talkover.testing import (
    ClientFaults,
    DialogueSimulator,
    Failure,
    Reply,
    SpeechQuirks,
    Turn,
    silence,
    tone,
)
from tests.testing.speech.client import FAST, VECTORS, audio_of, dial


def setup(mode="keep_alive", format="pcm_s16le", asr=None, speaker="", **extra):
    return {
        "asr": asr or {"extra": {}},
        "tts": {"speaker": speaker, "audio_config": {"format": format}, "extra": {}},
        "dialog": {
            "dialog_id": "d",
            "extra": {"model": "1.2.1.1", **extra} | ({"input_mod": mode} if mode else {}),
        },
    }


@pytest.mark.parametrize(("format", "width", "order"), [("pcm_s16le", 2, "first"), ("pcm", 4, "last")])
async def test_a_spoken_turn(format, width, order):
    quirks = SpeechQuirks(text_ends=order, gzip=True, odd_audio=True, unknown_events=True)
    script = [Turn("Hello?", Reply("Good morning.", seconds=1))]
    async with DialogueSimulator(script, timing=FAST, quirks=quirks) as sim, dial(sim) as client:
        assert (await client.start(setup(format=format))).body() == {"dialog_id": "d"}
        await client.audio(tone(0.4) + silence(0.3))
        frames = await client.until(359, 559)
        await client.finish()
    events = [frame.event for frame in frames if frame.event in (450, 459, 350, 351, 359, 559)]
    assert events == [450, 459, 350, 351, *([559, 359] if order == "first" else [359, 559])]
    assert len(audio_of(frames)) == 24_000 * width
    assert "".join(frame.body()["content"] for frame in frames if frame.event == 550) == "Good morning."
    assert sim.sessions[0].history == [("user", "Hello?"), ("assistant", "Good morning.")]


async def test_push_to_talk_waits_for_its_end_and_an_interrupt_leaves_the_reply_open():
    timing = replace(FAST, speed=5, stale=0)
    script = [Turn("One", Reply("Long", seconds=600))]
    async with DialogueSimulator(script, timing=timing) as sim, dial(sim) as client:
        await client.start(setup("push_to_talk", asr={"audio_info": {"format": "speech_opus"}}))
        for packet in OpusEncoder("bare").encode(tone(0.3) + silence(0.9)):
            await client.audio(packet)
        await client.send("ConversationRetrieve")
        assert 459 not in [frame.event for frame in await client.until(569)]
        await client.send("EndASR")
        await client.until(459, 352)
        await client.send("ClientInterrupt")
        assert not {359, 559} & {frame.event for frame in await client.finish()}


async def test_a_dialog_id_restores_the_history_which_the_client_can_edit():
    async with DialogueSimulator([Turn("", "Abcdefgh")], timing=FAST) as sim, dial(sim) as client:
        await client.start(setup("text", enable_conversation_truncate=True))
        await client.send("ChatTextQuery", {"content": "Hi"})
        reply_id = (await client.until(553, 359, 559))[-1].body()["reply_id"]
        await client.send("ConversationTruncate", {"item_id": reply_id, "audio_end_ms": 241})
        await client.finish()
        await client.start(setup("text"))
        assert sim.sessions[0].history == [("user", "Hi"), ("assistant", "Abcd")]
        await client.send("ConversationDelete", {"items": [{"item_id": reply_id}]})
        await client.send("ChatTTSText", {"start": True, "content": "Good", "end": False})
        await client.send("ChatTTSText", {"start": False, "content": "bye", "end": True})
        await client.until(571, 359)
        assert sim.sessions[0].history == [("assistant", "Goodbye")]
        await client.finish()


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (setup(model="O"), 42000020),
        (setup(asr={"extra": None}), 42000020),
        (setup(input_mode="text"), 42000020),
        (setup(speaker="saturn_x"), 55000001),
    ],
)
async def test_a_bad_start_is_refused(body, code):
    async with DialogueSimulator(strict=False) as sim, dial(sim) as client:
        assert (await client.start(body)).code == code
    assert [fault.kind for fault in sim.faults] == ["refused"]


@pytest.mark.parametrize(
    ("mode", "steps", "why"),
    [
        ("keep_alive", ["EndASR"], "only for push_to_talk"),
        ("keep_alive", ["ClientInterrupt"], "only for push_to_talk"),
        ("push_to_talk", [bytes(2), "EndASR", "EndASR"], "twice"),
        ("text", [bytes(2)], "text mode"),
        ("keep_alive", [bytes(3)], "inside a sample"),
        ("keep_alive", ["StartConnection"], "while active"),
        ("keep_alive", ["CancelSession"], "unknown"),
    ],
)
async def test_a_broken_rule_fails_a_strict_simulator(mode, steps, why):
    with pytest.raises(ClientFaults, match=why):
        async with DialogueSimulator(timing=FAST) as sim, dial(sim) as client:
            await client.start(setup(mode))
            for step in steps:
                await (client.send(step) if isinstance(step, str) else client.audio(step))
            await client.until(152)


@pytest.mark.parametrize("vector", VECTORS["invalid"], ids=lambda vector: vector["name"])
async def test_an_invalid_envelope_is_refused(vector):
    async with DialogueSimulator(strict=False) as sim, dial(sim) as client:
        await client.socket.send(bytes.fromhex(vector["hex"]))
        assert (await client.frame()).code == 45000000


@pytest.mark.parametrize(("by", "event"), [("frame", None), (None, 153), ("dialog", 599), ("finish", 152)])
async def test_a_failure_takes_each_route(by, event):
    async with DialogueSimulator(timing=FAST) as sim, dial(sim) as client:
        sim.fail_next(Failure.BUSY, by)
        frame = await client.start(setup())
    assert (frame.event, frame.error(None).code) == (event, "55000031")


async def test_f18_the_default_mode_fails_when_audio_stops():
    async with DialogueSimulator(timing=FAST) as sim, dial(sim) as client:
        await client.start(setup(None))
        sim.clock.advance(10)
        assert (await client.frame()).error(None).code == "52000042"


async def test_a_stall_holds_frames_back_and_blocked_reads_leave_them_unread():
    async with DialogueSimulator(timing=FAST) as sim, dial(sim) as client:
        await client.start(setup())
        session = await sim.session()
        session.stall()
        await client.send("UpdateConfig")
        await session.expect("UpdateConfig")
        session.block_reads()
        await client.audio(bytes(2))
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.frame(), 0.05)
        assert not session.audio
        await session.resume()
        assert (await client.frame()).event == 251
        await session.until(lambda: session.audio)


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"X-Api-Access-Key": "t", "X-Api-App-ID": "1", "X-Api-App-Key": "PlgvMymc7f3tQnJ6"}, 101),
        ({"X-Api-Access-Key": "t", "X-Api-App-ID": "1", "X-Api-App-Key": "1"}, 401),
        ({"X-Api-Key": "k", "X-Api-Access-Key": "k"}, 401),
        ({"X-Api-Key": "k", "X-Api-Resource-Id": "seed-tts-2.0"}, 403),
    ],
)
async def test_credentials(headers, status):
    headers = {"X-Api-Resource-Id": "volc.speech.dialog"} | headers
    async with DialogueSimulator() as sim:
        sim.refuse_next(503)
        for _ in range(2):
            try:
                await (await connect(sim.url, additional_headers=headers)).close()
            except InvalidStatus as error:
                assert error.response.body.startswith(b'{"error"')
    assert [handshake.status for handshake in sim.handshakes] == [503, status]
