"""What the simulator refuses, times out and records as a fault."""

import asyncio
import json
import math
import time

import pytest
from websockets.exceptions import ConnectionClosedError, InvalidStatus

from talkover.testing import Auth, Call, Failure, Limits, Quirks, Reply, Timing, Turn, silence
from tests.testing.client import KEY, call, create, dial, item, simulator

APP = {
    "X-Api-App-ID": "1",
    "X-Api-Access-Key": "k",
    "X-Api-Resource-Id": "volc.speech.dialog",
    "X-Api-App-Key": "shared",
}
BEARER = {"Authorization": "Bearer k"}
WRONG_RATE = create(audio={"input": {"format": {"type": "pcm", "rate": 8000}}})


def kinds(sim):
    return [fault.kind for fault in sim.faults]


async def last_words(client):
    """The error that the simulator sends before it drops the socket."""
    event = await client.next("error")
    with pytest.raises(ConnectionClosedError):
        await client.next("nothing")
    return event.get("error", event)


@pytest.mark.parametrize(("form", "headers"), [("x-api-key", KEY), ("app-key", APP), ("bearer", BEARER)])
async def test_each_auth_form_works_alone(form, headers):
    async with simulator(auth=Auth(key="k", forms=[form])) as sim, call(sim, headers=headers) as client:
        assert client.socket.response.headers["X-Tt-Logid"] == sim.sessions[0].log_id
        assert all(sim.sessions[0].headers[name] == value for name, value in headers.items())


@pytest.mark.parametrize(
    ("auth", "headers", "status"),
    [
        (Auth(), {}, 401),
        (Auth(key="other"), KEY, 401),
        (Auth(forms=["bearer"]), KEY | APP, 401),
        (Auth(), {**APP, "X-Api-Resource-Id": "other"}, 401),
        (Auth(enabled=False), KEY, 403),
    ],
)
async def test_bad_credentials_fail_the_upgrade(auth, headers, status):
    async with simulator(auth=auth) as sim:
        with pytest.raises(InvalidStatus) as refusal:
            async with dial(sim, headers=headers):
                pass
    [handshake] = sim.handshakes
    assert refusal.value.response.status_code == handshake.status == status
    assert refusal.value.response.headers["X-Tt-Logid"] == handshake.log_id


@pytest.mark.parametrize(
    ("setup", "frame", "why"),
    [
        (False, {"type": "response.cancel"}, "first event"),
        (False, WRONG_RATE, "audio.input.format.rate"),
        (False, {"type": "session.create", "session": {}}, "extension"),
        (None, create(), "only once"),
        (None, {"type": "response.create"}, "unknown event name:response.create"),
        (None, b"{}", "binary"),
        (None, "{", "not JSON"),
        (None, "[]", "not an object"),
        (None, {"type": "input_audio_buffer.append", "audio": "A!=="}, "base64"),
        (None, {"type": "input_audio_buffer.append"}, "base64"),
        (None, {"type": "input_audio_buffer.append", "audio": "AAAA"}, "whole samples"),
        (None, {"type": "conversation.item.create", "items": [{}] * 42}, "at most 40"),
    ],
)
async def test_refusals(setup, frame, why):
    async with simulator(strict=False) as sim, dial(sim, setup) as client:
        await client.socket.send(json.dumps(frame) if isinstance(frame, dict) else frame)
        error = await last_words(client)
    assert error["code"] == "45000000" and why in error["message"]
    assert kinds(sim) == ["refused"]


async def test_audio_faster_than_real_time_is_refused(monkeypatch):
    async with simulator(limits=Limits(gap=math.inf), strict=False) as sim, dial(sim) as client:
        monkeypatch.setattr(sim.clock, "steady_for", lambda: math.inf)
        await client.stream(silence(2.6))
        assert await client.drain() == []
        await client.send("input_audio_buffer.append", audio="A" * 256_000)
        assert "more than 2.6 s" in (await last_words(client))["message"]


async def test_a_stall_of_the_simulator_is_not_held_against_the_client():
    async with simulator(limits=Limits()) as sim, call(sim) as client:
        time.sleep(0.7)
        await asyncio.sleep(0.01)
        await client.stream(silence(3))
    assert len(sim.sessions[0].audio) == 96_000


async def test_a_gap_is_one_fault_and_a_minute_of_it_ends_the_session():
    async with simulator(limits=Limits(), strict=False) as sim, dial(sim) as client:
        sim.clock.advance(60)
        error = await last_words(client)
    assert error["code"] == "55000000" and "52000033" in error["message"]
    assert kinds(sim) == ["uplink-gap"]


async def test_a_muted_session_lasts_until_ten_minutes_without_a_turn():
    async with simulator(limits=Limits()) as sim, dial(sim) as client:
        await client.send("input_audio_mute.commit")
        await client.drain()
        sim.clock.advance(500)
        await asyncio.sleep(0.7)
        assert await client.drain() == []
        sim.clock.advance(100)
        assert (await last_words(client))["code"] == "45000003"


async def test_audio_while_muted_is_a_fault():
    async with simulator(strict=False) as sim, call(sim) as client:
        for event in ("input_audio_mute.commit", "input_audio_unmute.commit"):
            await client.send(event)
            await client.stream(silence(0.02))
    assert kinds(sim) == ["audio-while-muted"]


async def test_split_tool_results_are_a_fault():
    turn = Turn("Go", Reply(calls=[Call("f", id="a"), Call("f", id="b")]))
    async with simulator(turn, strict=False) as sim, call(sim) as client:
        await client.speak()
        await client.next("response.function_call_arguments.done")
        for id in "abb":
            await client.send("conversation.item.create", items=[item("ok", role="tool", call_id=id)])
        await client.reply()
    assert kinds(sim) == ["split-results"]


async def test_what_the_service_drops_in_silence_is_a_fault():
    setup = create(dialog={"dialog_context": [{"role": "user", "text": "Q"}]}, tools=[{"function": {}}])
    async with simulator(strict=False) as sim, call(sim, setup) as client:
        await client.send("conversation.item.create", items=[item("Q", role="user")])
        await client.send("conversation.item.create", items=[item("ok", role="tool", call_id="invented")])
        assert await client.drain() == []
        await client.send("conversation.item.update", items=[item("Q", id="invented")])
    assert kinds(sim) == ["ignored"] * 5
    assert sim.sessions[0].history == []


async def test_an_event_before_session_created_is_a_fault():
    async with simulator(timing=Timing(created=math.inf), strict=False) as sim, dial(sim, False) as client:
        await client.send(**create())
        await client.stream(silence(0.02))
    assert kinds(sim) == ["too-early"]


async def test_a_clean_close_brings_a_stray_error_and_leaves_the_socket_open():
    async with simulator(strict=False) as sim, dial(sim) as client:
        await client.send("session.close")
        stray, _ = await client.until("session.closed")
        assert stray["error"]["message"] == "the stream is done"
        await client.send("response.cancel")
    assert kinds(sim) == ["after-close"]


@pytest.mark.parametrize("begun", [False, True])
async def test_leaving_without_the_close_handshake_is_a_fault(begun, monkeypatch):
    monkeypatch.setattr("talkover.testing.duplex.session.GOODBYE", 60)
    async with simulator(timing=Timing(closed=math.inf), strict=False) as sim, dial(sim) as client:
        if begun:
            await client.send("session.close")
    assert kinds(sim) == ["no-close"]


@pytest.mark.parametrize("failure", Failure)
async def test_every_error_can_be_scripted(failure):
    async with simulator(Turn("Go", failure)) as sim, dial(sim) as client:
        await client.stream(b"\x00\x40" * 1600)
        await client.send("input_audio_buffer.commit")
        error = await last_words(client)
    assert (int(error["code"]), error["message"]) == failure.value


@pytest.mark.parametrize(("errors", "key"), [("number", "code"), ("flat", "status_code")])
async def test_a_bad_voice_in_the_other_error_shapes(errors, key):
    async with simulator(quirks=Quirks(bad_voice="error", errors=errors)) as sim, dial(sim) as client:
        await client.send("speech_text_buffer.commit", text="Hello")
        assert (await last_words(client))[key] == 55000001


async def test_search_needs_its_key():
    async with simulator() as sim, dial(sim, False) as client:
        await client.send(**create(dialog={"extra": {"enable_volc_websearch": True}}))
        assert (await last_words(client))["code"] == "42000020"
