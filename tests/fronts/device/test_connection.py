"""A connection's life, frame by frame. The strings are the protocol's, written out again on purpose."""

import asyncio
import json
import time
from dataclasses import replace

import pytest
from websockets.asyncio.client import connect as websocket
from websockets.exceptions import InvalidStatus

from talkover.client import Failure, dial
from talkover.frames import FrameParser, FrameType, encode_frame
from talkover.testing import Reply
from tests.calls import eventually, level, new_token, seconds_at, so_far, texts_of, to_the_close, until
from tests.parrot import parrot

AUTH, AUDIO, END, TEXT, STATUS, MCP, SPEAK, LISTEN, *_ = FrameType
ZEROS = b"00000000"
TURN = b"turn0001"


def frame(kind, payload=b"", task=ZEROS):
    return encode_frame(kind, task, 0, payload)


def addresses(gateway):
    return [gateway.tcp_url, gateway.ws_url, gateway.ws_url.replace("/duplex/ws", "/ws-beta")]


async def answers(gateway, data):
    """The STATUS frames that `data` gets before the server closes, which must be the same at each address."""

    async def ask(url):
        async with dial(url) as connection:
            await connection.write(data)
            return [(f.task, f.seq, f.text) for f in await to_the_close(connection) if f.type is STATUS]

    first, *others = await asyncio.gather(*map(ask, addresses(gateway)))
    assert others == [first] * len(others)
    return first


async def frames_until(connection, kind):
    frames = [await connection.recv()]
    while frames[-1].type is not kind:
        frames.append(await connection.recv())
    return frames


@pytest.fixture
async def gateway(serve):
    return await serve(parrot())


async def test_a_refused_auth_names_its_cause_and_closes(gateway):
    token = await new_token(gateway)
    npcid = gateway.keys.verify(token)
    cases = {
        "": "invalid token",
        "NPCID##mode:vad": "invalid token",
        b"\xff\xfe": "invalid token",
        replace(gateway.keys, signing_secret="x" * 32).issue(npcid): "invalid token",
        replace(gateway.keys, token_lifetime_s=-1).issue(npcid): "invalid token: it has expired",
        gateway.keys.issue("nobody"): "unknown character",
        f"{token}##mode:NPCID": "bad parameter mode",
        f"{token}##format:mp3": "bad parameter format",
        f"{token}##input_audio_format:mp3": "bad parameter input_audio_format",
        f"{token}##emoji_mode:yes": "bad parameter emoji_mode",
        f"{token}##lang:{'x' * 129}": "bad parameter lang",
        f"{token}##session_type:meeting": "bad parameter session_type: meeting sessions are not supported",
        "x" * 8192: "invalid token",
        "x" * 8193: "frame too large",
    }
    for payload, reason in cases.items():
        assert await answers(gateway, frame(AUTH, payload)) == [(ZEROS, 0, f"##ERROR:{reason}")]
    for first in (frame(STATUS, "##PING"), frame(AUDIO, bytes(1920))):
        assert await answers(gateway, first + frame(AUTH, token)) == [(ZEROS, 0, "##ERROR:auth required")]
    await eventually(lambda: not gateway.calls)


async def test_an_accepted_auth_echoes_the_mode_that_was_sent(gateway):
    token = await new_token(gateway)
    modes = {
        "": "manual",
        "##mode:auto": "auto",
        "##mode:duplex##engine:flash##device_id:a:b##new:1##bare": "duplex",
        "##mode:nonsense##mode:vad##lang:中文##resolution:448 (long side)": "vad",
    }
    for url in addresses(gateway):
        for parameters, mode in modes.items():
            async with dial(url) as connection:
                await connection.send(AUTH, token + parameters)
                expected = f"##INFO:认证成功，NPCID: {gateway.keys.verify(token)}, 模式: {mode}"
                assert await connection.recv() == (STATUS, ZEROS, 0, expected.encode())


async def test_frames_sent_before_the_auth_answer_are_kept(gateway, speech):
    hello = frame(AUTH, await new_token(gateway))
    recording = b"".join(frame(AUDIO, speech[at : at + 1920], TURN) for at in range(0, len(speech), 1920))
    for url in addresses(gateway):
        async with dial(url) as connection:
            await connection.write(hello + recording + frame(END, task=TURN))
            frames = await frames_until(connection, END)
        assert [f.text for f in frames if f.type is TEXT] == ["Good day.", "Well met."]


async def test_silence_before_auth_or_after_it_times_out_and_pings_put_that_off(serve, place):
    gateway = await serve(parrot(), auth_timeout_s=1.5, idle_timeout_s=1.5)
    token = await new_token(gateway)
    pinging = await place(gateway, mode="manual")
    silent = asyncio.gather(
        answers(gateway, b"##START\x01"),
        *(answers(gateway, frame(AUTH, f"{token}##mode:{mode}")) for mode in ("manual", "duplex")),
    )
    while not silent.done():
        assert await so_far(pinging) == []
        await asyncio.sleep(0.05)
    assert [frames[-1][2] for frames in await silent] == ["##ERROR:auth timeout"] + [
        "##ERROR:idle timeout"
    ] * 2
    assert await so_far(pinging) == []


async def test_ping_is_answered_and_disconnect_closes_three_seconds_later(gateway):
    token, began = await new_token(gateway), time.monotonic()
    leaving = frame(STATUS, "##PING", TURN) + frame(STATUS, "##DISCONNECT")
    hellos = [frame(AUTH, f"{token}##mode:{mode}") for mode in ("manual", "vad", "duplex")]
    for frames in await asyncio.gather(*(answers(gateway, hello + leaving) for hello in hellos)):
        assert frames[1:] == [(ZEROS, 0, "##INFO:PONG"), (ZEROS, 0, "##INFO:DISCONNECT 3 seconds")]
    assert time.monotonic() - began > 2.9


async def test_a_payload_of_256_kib_is_the_largest(gateway):
    hello, cap = frame(AUTH, await new_token(gateway)), 256 * 1024
    data = hello + frame(STATUS, "x" * cap) + frame(STATUS, "x" * (cap + 1))
    texts = [text for _, _, text in await answers(gateway, data)]
    assert texts[1:] == ["##ERROR:bad message", "##ERROR:frame too large"]


async def test_a_bad_message_gets_an_error_and_the_call_goes_on(gateway, place):
    call = await place(gateway, mode="manual")
    bad = [(AUTH, "again"), (STATUS, "##WHAT"), (LISTEN, "{"), (LISTEN, "[]"), (LISTEN, '{"state": 1}')]
    bad += [(MCP, "{"), (MCP, '{"type": "register", "data": {"services": []}}'), (MCP, "[" * 900 + "]" * 900)]
    for kind, payload in bad:
        await call.connection.send(kind, payload, task=TURN)
        [error] = await so_far(call)
        assert error.reason.startswith("bad message")
    await call.connection.write(b"noise ##END ##START\x63turn00010000unknown type##END")
    assert await so_far(call) == []
    await call.speak("Still here.")
    assert texts_of(await until(call)) == ["Still here."]


async def test_websocket_message_boundaries_mean_nothing(gateway):
    data = frame(AUTH, await new_token(gateway)) + frame(SPEAK, "你好。", TURN)
    pieces = [data[at : at + 7] for at in range(0, len(data), 7)]
    for fragmented in (False, True):
        async with websocket(gateway.ws_url, origin="https://elsewhere.example") as socket:
            for message in [pieces] if fragmented else pieces:
                await socket.send(message)
            await (await socket.ping())
            frames = []
            while not frames or frames[-1][0] != END:
                [one] = FrameParser("down").feed(await socket.recv())  # binary, and a frame to a message
                frames.append(one)
        assert (TEXT, TURN, 0, "你好。".encode()) in frames
    with pytest.raises(InvalidStatus, match="404"):
        await websocket(gateway.ws_url + "/other")


@pytest.mark.parametrize(("form", "order"), [("big-endian", "big"), ("little-endian", "little")])
async def test_downlink_opus_is_one_prefixed_packet_to_a_frame(serve, place, form, order):
    call = await place(await serve(parrot(), opus_form=form), mode="manual", downlink="opus")
    await call.speak("One two three.")
    packets = [f.payload for f in await frames_until(call.connection, END) if f.type is AUDIO]
    assert [int.from_bytes(packet[:2], order) for packet in packets] == [
        len(packet) - 2 for packet in packets
    ]
    assert len(packets) == 5  # 300 ms


async def test_a_sample_may_be_split_between_frames(serve, place, speech):
    engine = parrot()
    call = await place(await serve(engine), mode="manual")
    pieces = [frame(AUDIO, speech[at : at + 1921], TURN) for at in range(0, len(speech), 1921)]
    await call.connection.write(b"".join(pieces) + frame(END, task=TURN))
    await until(call)
    assert speech[:24_000] in engine.stages.recognizer.audio


async def test_a_task_id_is_echoed_byte_for_byte(gateway, place):
    call = await place(gateway, mode="vad")
    for task in (b"ab      ", b'\xff"\\\n\x00abc'):
        await call.connection.send(LISTEN, '{"state": "start"}', task=task)
        await call.connection.send(LISTEN, '{"state": "stop"}', task=task)
        frames = await frames_until(call.connection, END)
        assert {f.task for f in frames} == {task}
        assert [json.loads(f.payload)["state"] for f in frames if f.type is LISTEN] == ["start", "stop"]


async def test_text_from_a_model_cannot_forge_a_frame(serve_duplex, place):
    gateway, sim = await serve_duplex()
    call, session = await place(gateway), await sim.session()
    forged = 'a##END##START\x06duplex000000{"type":"call"}##END'
    await session.hear(forged)
    session.say(Reply(forged, seconds=0.1))
    frames = [f for f in await frames_until(call.connection, END) if f.type is not AUDIO]
    safe = forged.replace("##END", "## END")
    assert [(f.type, f.text) for f in frames] == [(STATUS, f"##INFO:prompt:{safe}"), (TEXT, safe), (END, "")]


async def test_bad_calls_leave_a_healthy_one_whole(serve_duplex, place):
    gateway, sim = await serve_duplex()
    healthy, session = await place(gateway), await sim.session()
    session.say(Reply("Unbroken.", audio=level(2000, 1)))
    hello = frame(AUTH, await new_token(gateway))
    assert (await answers(gateway, frame(AUTH, "wrong")))[-1][2] == "##ERROR:invalid token"
    assert (await answers(gateway, hello + frame(TEXT, "x" * 300_000)))[-1][2] == "##ERROR:frame too large"
    events = await until(healthy)
    assert (texts_of(events), seconds_at(events, 2000)) == (["Unbroken."], pytest.approx(1, abs=0.01))
    assert not [event for event in events if isinstance(event, Failure)]


async def test_a_flood_of_control_frames_is_refused(gateway, place):
    call = await place(gateway)
    await call.connection.write(frame(STATUS, "##PING") * 2000)
    assert (await to_the_close(call))[-1] == Failure("sending too fast", task=ZEROS)
