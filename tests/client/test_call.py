import asyncio
import json
import ssl
import time

import numpy as np
import pytest
import trustme

from talkover import client, frames
from talkover._core import OpusDecoder, OpusEncoder
from talkover.client import connect, dial
from talkover.errors import InputError, ProtocolError
from talkover.frames import DUPLEX_TASK, FrameType, encode_frame
from tests.scripted import scripted

TONE = (8000 * np.sin(np.arange(4000) * 0.2)).astype(np.int16)
both_transports = pytest.mark.parametrize("scheme", ["tcp", "ws"])


async def record(device):
    await device.accept()
    return await device.rest()


@both_transports
async def test_auth_carries_the_parameters_and_leaving_disconnects(scheme):
    async def script(device):
        return await device.accept(), await device.rest()

    async with scripted(script, scheme) as (url, outcome):
        async with connect(url, "T", downlink="opus", voiceid="Voice (A)", lang="中文") as call:
            assert call.npcid == "ORG001abc"
            await call.ping()
        auth, sent = await outcome
    assert auth == "T##mode:duplex##format:opus##input_audio_format:pcm##voiceid:Voice (A)##lang:中文"
    assert [frame.text for frame in sent] == [frames.PING, frames.DISCONNECT]


@both_transports
async def test_every_downlink_frame_is_an_event_however_it_is_cut(scheme):
    task = {"task": DUPLEX_TASK}
    cases = [
        (FrameType.STATUS, "##INFO:prompt: 几点了 ", client.Prompt("几点了", **task)),
        (FrameType.STATUS, "##INFO:delegation:start:d:1", client.Delegation("d:1", True, **task)),
        (FrameType.STATUS, "##INFO:delegation:end:d:1", client.Delegation("d:1", False, **task)),
        (FrameType.STATUS, "##INFO:PONG", client.Notice("PONG", **task)),
        (FrameType.STATUS, "##ERROR:turn failed", client.Failure("turn failed", **task)),
        (FrameType.AUDIO, b"\x01\x02", client.Audio(b"\x01\x02", **task)),
        (FrameType.TEXT, "三点。", client.Text("三点。", **task)),
        (FrameType.EMOJI, '{"emoji":"new","playSound":1}', client.Emoji("new", True, **task)),
        (FrameType.IMAGE, '{"url":"u"}', client.Picture("u", **task)),
        (FrameType.END, "", client.End(**task)),
    ]

    async def script(device):
        await device.accept()
        wire = b"".join(encode_frame(type, DUPLEX_TASK, 0, payload) for type, payload, _ in cases)
        for at in range(0, len(wire), 7):
            await device.write(wire[at : at + 7])

    async with scripted(script, scheme) as (url, _), connect(url, "T") as call:
        assert [event async for event in call] == [event for *_, event in cases]
        with pytest.raises(ProtocolError, match="closed"):
            await call.recv()


async def test_f3_a_manual_turn_sends_whole_samples_and_no_leftover_byte():
    pcm = TONE.tobytes()[:6400]
    async with scripted(record) as (url, outcome):
        async with connect(url, "T", mode="manual") as call:
            for piece in (pcm[:4063], pcm[4063:5760], pcm[5760:5761], pcm[5761:], b"\x7f"):
                await call.send_audio(piece)
            first = await call.end_turn()
            await call.send_audio(b"\x01\x02")
            second = await call.end_turn()
        *turn, next_audio, _, _ = await outcome
    assert [(frame.task, frame.seq) for frame in turn] == [(first, seq) for seq in range(len(turn))]
    assert turn.pop().type == FrameType.END
    assert all(len(frame.payload) in range(2, 1921, 2) for frame in turn)
    assert b"".join(frame.payload for frame in turn) == pcm
    assert next_audio == (FrameType.AUDIO, second, 0, b"\x01\x02")
    assert first != second


async def test_text_speak_interruption_and_images():
    async with scripted(record) as (url, outcome):
        async with connect(url, "T", mode="manual") as call:
            typed, spoken = await call.send_text("你好"), await call.speak("Door is open")
            turn = await call.start_turn(interrupt=True)
            await call.send_image(b"\xff\xd8" + bytes(1020) + b"\xff\xd9")
        sent = await outcome
    assert [frame[:3] for frame in sent[:-1]] == [
        (FrameType.TEXT, typed, 0),
        (FrameType.END, typed, 1),
        (FrameType.SPEAK, spoken, 0),
        (FrameType.LISTEN, turn, 0),
        (FrameType.IMAGE, b"img00001", 0),
        (FrameType.IMAGE, b"img00001", 1),
    ]
    assert [sent[0].text, sent[2].text] == ["你好", "Door is open"]
    listen = {"taskid": turn.decode(), "type": "listen", "state": "start", "interrupt": True}
    assert json.loads(sent[3].payload) == listen


async def test_in_vad_audio_after_the_servers_stop_opens_the_next_turn():
    async def script(device):
        await device.accept()
        first = await device.until(FrameType.AUDIO)
        await device.send(FrameType.LISTEN, '{"state":"stop"}', first[0].task)
        return first + await device.rest()

    async with scripted(script) as (url, outcome):
        async with connect(url, "T", mode="auto") as call:
            await call.send_audio(bytes(2))
            stop = await call.recv()
            await call.send_audio(bytes(2))
            second = await call.end_turn()
        sent = (await outcome)[:-1]
    assert [frame.task for frame in sent] == [stop.task] * 2 + [second] * 3
    states = [json.loads(frame.payload)["state"] if frame.type == FrameType.LISTEN else "" for frame in sent]
    assert states == ["start", "", "start", "", "stop"]
    assert stop.task != second


@pytest.mark.parametrize("uplink", ["pcm", "opus"])
@pytest.mark.parametrize("downlink", ["pcm", "opus"])
async def test_codecs_are_chosen_independently(uplink, downlink):
    async def echo(device):
        await device.accept()
        *audio, end = await device.until(FrameType.END)
        decode = OpusDecoder().decode if uplink == "opus" else bytes
        pcm = b"".join(decode(frame.payload) for frame in audio)
        encoder = OpusEncoder("little-endian")
        for payload in encoder.encode(pcm) + encoder.flush() if downlink == "opus" else [pcm]:
            await device.send(FrameType.AUDIO, payload, end.task)

    async with (
        scripted(echo) as (url, _),
        connect(url, "T", mode="manual", uplink=uplink, downlink=downlink) as call,
    ):
        await call.send_audio(TONE)
        await call.end_turn()
        heard = np.frombuffer(b"".join([event.pcm async for event in call]), np.int16)
    assert len(heard) >= len(TONE)
    assert np.correlate(heard / 1.0, TONE / 1.0, "full").max() > 0.8 * np.sum((TONE / 1.0) ** 2)


async def test_realtime_audio_is_never_ahead_of_the_clock():
    async with scripted(record) as (url, _), connect(url, "T") as call:
        start = time.monotonic()
        await call.send_audio(TONE[:2000], realtime=True)
        await call.send_audio(TONE[2000:], realtime=True)
        assert time.monotonic() - start > 0.245


async def test_tools_are_registered_run_and_their_failures_reported():
    def set_volume(level: int):
        """Set the volume."""
        return {"level": level}

    async def jam():
        raise RuntimeError("the door is stuck")

    calls = [("set_volume", {"level": 3}), ("set_volume", {"level": "loud"}), ("jam", {}), ("fly", {})]

    async def script(device):
        await device.accept()
        sent = [await device.recv()]
        for name, params in calls:
            message = {"type": "call", "data": {"call_id": name, "method": name, "params": params}}
            await device.send(FrameType.MCP, json.dumps(message), b"turn0001")
            sent.append(await device.recv())
        return sent

    async with scripted(script) as (url, outcome), connect(url, "T", tools=[set_volume, jam]) as call:
        assert [(event.name, event.arguments) async for event in call] == calls
        registration, *answers = await outcome
    assert registration.task == frames.TOOLS_TASK
    service = json.loads(registration.payload)["data"]["services"]["set_volume"]
    assert service["description"] == "Set the volume."
    assert service["parameters"]["properties"]["level"]["type"] == "integer"
    assert {frame.task for frame in answers} == {b"turn0001"}
    data = [json.loads(frame.payload)["data"] for frame in answers]
    assert data[0] == {"call_id": "set_volume", "result": {"success": True, "data": {"level": 3}}}
    for failed, cause in zip(data[1:], ["valid integer", "stuck", "no tool is named fly"], strict=True):
        assert failed["result"]["success"] is False
        assert cause in failed["result"]["error"]


@both_transports
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ([(FrameType.STATUS, "##ERROR:invalid token")], "refused the call: invalid token"),
        ([], "closed the connection with no answer to AUTH"),
        ([(FrameType.STATUS, frames.authenticated("x", "duplex"))], "no LISTEN"),
        ([(FrameType.LISTEN, "{")], "malformed LISTEN"),
        ([(FrameType.TEXT, "x" * 300_000)], "frame too large"),
    ],
)
async def test_a_call_that_cannot_open_says_why(scheme, answer, cause):
    async def script(device):
        await device.recv()
        for type, payload in answer:
            await device.send(type, payload)

    async with scripted(script, scheme) as (url, _):
        with pytest.raises(ProtocolError, match=cause):
            async with connect(url, "T"):
                pass


async def test_a_silent_server_times_out_and_an_absent_one_is_named():
    async with scripted(lambda device: device.rest()) as (url, _):
        with pytest.raises(ProtocolError, match=r"0\.3 s|timed out"):
            async with connect(url, "T", timeout=0.3):
                pass
    with pytest.raises(ProtocolError, match=f"cannot connect to {url[6:]}"):
        async with connect(url, "T"):
            pass


async def test_bad_arguments_are_refused_before_they_are_sent():
    async with scripted(record) as (url, outcome):
        for arguments, cause in [
            ({"url": url.replace("tcp", "http")}, "must look like"),
            ({"token": "a##mode:x"}, "token must not contain"),
            ({"lang": "#"}, "lang must not contain"),
            ({"uplink": "mp3"}, "uplink must be one of"),
            ({"format": "opus"}, "not format"),
        ]:
            with pytest.raises(InputError, match=cause):
                async with connect(**{"url": url, "token": "T", **arguments}):
                    pass
        async with connect(url, "T") as call:
            with pytest.raises(InputError, match="manual or vad"):
                await call.send_text("hello")
            with pytest.raises(InputError, match="float64"):
                await call.send_audio(np.zeros(10))
        assert [frame.text for frame in await outcome] == [frames.DISCONNECT]


async def test_raw_frames_sent_before_a_reset_are_still_read():
    async def script(device):
        await device.recv()
        await device.send(FrameType.STATUS, "##ERROR:frame too large")
        device.abort()

    async with scripted(script) as (url, outcome), dial(url) as connection:
        await connection.send(FrameType.STATUS, frames.PING)
        await outcome
        with pytest.raises(ProtocolError, match="closed"):
            while True:
                await asyncio.sleep(0.01)
                await connection.write(b"more")
        assert [frame.text async for frame in connection] == ["##ERROR:frame too large"]


async def test_wss_checks_the_certificate():
    authority = trustme.CA()
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    trusting = ssl.create_default_context()
    authority.configure_trust(trusting)
    async with scripted(record, "wss", serving) as (url, _):
        with pytest.raises(ProtocolError, match="certificate"):
            async with connect(url, "T"):
                pass
        async with connect(url, "T", ssl=trusting) as call:
            assert call.npcid == "ORG001abc"
