"""Serving, recording and driving a session by hand."""

import asyncio
import math
import ssl

import pytest
import trustme
from websockets.exceptions import ConnectionClosed

from talkover.errors import ConfigError
from talkover.testing import ClientFaults, Turn, tone
from tests.testing.client import TEXT, TRANSCRIPT, audio_of, call, create, dial, of, simulator


async def test_a_session_is_driven_by_hand_and_records_everything():
    async with simulator(automatic=False) as sim, call(sim, create(instructions="Be kind")) as client:
        session = await sim.session()
        assert session.config["session"]["instructions"] == "Be kind"
        await client.stream(tone(0.2))
        await client.send("input_audio_buffer.commit")
        for number in (1, 2):
            await client.send("response.cancel", event_id=number)
        assert [(await session.expect("response.cancel"))["event_id"] for _ in range(2)] == [1, 2]
        assert session.audio == tone(0.2)
        assert session.arrivals[-3][1:] == ("input_audio_buffer.commit", 6400)
        await session.send_audio(b"abc")
        await session.send({"type": "mine"})
        events = await client.until("mine")
        assert len(events) == 2 and audio_of(events) == b"abc"
        await session.hear("Hello")
        await session.say("Hi")
        events = await client.reply()
        assert of(events, TRANSCRIPT + "completed")[0]["text"] == "Hello"
        assert of(events, TEXT + "done")[0]["text"] == "Hi"
        with pytest.raises(TimeoutError, match=r"response\.cancel"):
            await session.expect("response.cancel", timeout=0.01)


@pytest.mark.parametrize(
    ("how", "code", "reason"), [("drop", 1006, ""), ("expire", 1000, "connection expired")]
)
async def test_a_session_that_the_test_ends_is_no_fault(how, code, reason):
    async with simulator() as sim, dial(sim) as client:
        session = await sim.session()
        session.drop() if how == "drop" else await session.expire()
        with pytest.raises(ConnectionClosed):
            await client.socket.recv()
        assert (client.socket.close_code, client.socket.close_reason) == (code, reason)
        with pytest.raises(AssertionError, match="closed without"):
            await session.expect("session.close")


async def test_strict_mode_raises_on_leaving():
    with pytest.raises(ClientFaults, match="no-close"):
        async with simulator() as sim, dial(sim):
            pass


async def test_faults_do_not_hide_the_tests_own_failure():
    with pytest.raises(KeyError) as failure:
        async with simulator() as sim, dial(sim):
            raise KeyError
    assert "no-close" in failure.value.__notes__[0]


async def test_a_script_that_raises_fails_the_test():
    with pytest.raises(ZeroDivisionError):
        async with simulator(Turn("Hello", lambda session: 1 / 0)) as sim, dial(sim) as client:
            await (await sim.session()).hear(sim.next_turn(sim.sessions[0]))
            await client.reply()


async def test_a_delayed_handshake_does_not_hold_up_the_exit():
    async with asyncio.timeout(20), simulator(handshake_delay=math.inf) as sim:
        with pytest.raises(TimeoutError):
            async with dial(sim, open_timeout=0.1):
                pass
    assert sim.sessions == []


async def test_tls():
    authority = trustme.CA()
    server, trusting = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), ssl.create_default_context()
    authority.issue_cert("localhost").configure_cert(server)
    authority.configure_trust(trusting)
    async with simulator(tls=server) as sim, call(sim, ssl=trusting) as client:
        assert client.socket.transport.get_extra_info("peercert")


async def test_a_busy_port_is_named():
    async with simulator() as first:
        with pytest.raises(ConfigError, match=str(first.port)):
            async with simulator(port=first.port):
                pass
