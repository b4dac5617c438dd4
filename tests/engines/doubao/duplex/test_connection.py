import asyncio
import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from talkover.client import Failure, Listen, Prompt, connect
from talkover.errors import ProtocolError
from talkover.testing import Failure as Fault
from talkover.testing import Limits, Quirks, Reply, Timing, Turn, silence, tone
from tests.by_hand import Tap
from tests.calls import audio_of, eventually, new_token, so_far, texts_of, to_the_close, until, without_audio

APPEND = "input_audio_buffer.append"


def counting(seconds):
    """Audio with no zero in it, and no sample like a near one."""
    return (np.arange(round(seconds * 16_000)) % 9973 + 1).astype(np.int16).tobytes()


def without_zeros(pcm):
    samples = np.frombuffer(bytes(pcm), np.int16)
    return samples[samples != 0].tobytes()


async def test_a2_a_reply_at_24_khz_reaches_the_device_at_16_with_its_pitch(serve_duplex, place):
    gateway, sim = await serve_duplex()
    call, session = await place(gateway), await sim.session()
    formats = {side: part["format"] for side, part in session.config["session"]["audio"].items()}
    assert formats == {
        "input": {"type": "pcm", "rate": 16000},
        "output": {"type": "pcm_s16le", "rate": 24000},
    }
    session.say(Reply("La.", audio=tone(0.3, 24_000, 1000)))
    samples = np.frombuffer(audio_of(await until(call)), np.int16)
    assert abs(np.fft.rfft(samples)).argmax() * 16_000 / len(samples) == pytest.approx(1000, abs=5)


async def test_a3_the_settings_reach_the_service(serve_duplex, place):
    table = {"model": "9.9", "speaker": "someone", "end_smooth_window_ms": 800, "instructions": "Be brief."}
    gateway, sim = await serve_duplex(duplex=table)
    await place(gateway)
    config = (await sim.session()).config
    assert {
        "model": config["session"]["model"],
        "speaker": config["session"]["audio"]["output"]["voice"],
        "end_smooth_window_ms": config["extension"]["asr"]["extra"]["end_smooth_window_ms"],
        "instructions": config["session"]["instructions"],
    } == table


@pytest.mark.parametrize("sim", [{"handshake_delay": 60}, {"timing": Timing(created=math.inf)}])
async def test_a7_connecting_and_creating_share_one_deadline(serve_duplex, place, sim):
    gateway, sim = await serve_duplex(sim=sim, duplex={"connect_timeout_ms": 300})
    with pytest.raises(ProtocolError, match=r"no session within 0\.3 s"):
        await place(gateway)
    for session in sim.sessions:
        await session.wait_closed()


@pytest.mark.parametrize("answer_s", [0.2, math.inf])
async def test_a7_closing_waits_for_the_service_but_not_for_ever(serve_duplex, monkeypatch, answer_s):
    tap = Tap(monkeypatch)
    gateway, sim = await serve_duplex(sim={"timing": Timing(closed=answer_s)})
    async with connect(gateway.tcp_url, await new_token(gateway)):
        session = await sim.session()
    await session.wait_closed()
    await eventually(lambda: not gateway.calls)
    assert (len(session.received("session.close")), session.faults) == (1, [])
    assert (tap.closed, tap.errors) == ([None], [])


async def test_a8_a_malformed_frame_is_an_error_and_the_call_goes_on(by_hand):
    hand = await by_hand()
    await hand.start("r1")
    malformed = ["{", "[]", '"text"', "{}", b"\xff\x00", '{"type":"response.output_audio.delta","delta":"*"}']
    malformed += [
        '{"type":"response.function_call_arguments.done","items":[7]}',
        '{"type":"error","error":7}',
    ]
    for frame in [
        *malformed,
        '{"type":"new.event"}',
        '{"type":["x"]}',
        '{"type":"response.done","response":1}',
    ]:
        await hand.session.send(frame)
    await hand.settle()
    assert len(hand.tap.errors) == len(malformed)
    await hand.reply("r1", "Still here.", 1000)
    assert texts_of(await until(hand.call)) == ["Still here."]


@pytest.mark.parametrize(
    ("fault", "shape", "code", "retryable"),
    [
        (Fault.CHAT, "string", "52000022", True),
        (Fault.NO_AUDIO, "number", "52000033", True),
        (Fault.CONCURRENCY, "string", "45000292", True),
        (Fault.BAD_EVENT, "flat", "45000000", False),
        (Fault.BAD_PROMPT, "string", "50000000", False),
        (Fault.BAD_VOICE, "string", "55000001", False),
    ],
)
async def test_a8_an_error_keeps_its_code_log_id_and_retry_class(
    serve_duplex, place, monkeypatch, fault, shape, code, retryable
):
    tap = Tap(monkeypatch)
    gateway, sim = await serve_duplex(sim={"quirks": Quirks(errors=shape)})
    call, session = await place(gateway), await sim.session()
    await session.fail(fault)
    if retryable:
        await sim.session()
    else:
        reason = [event.reason for event in await to_the_close(call) if isinstance(event, Failure)][-1]
        assert code in reason and session.log_id in reason
        assert len(sim.handshakes) == 1
    assert [(e.code, e.log_id, e.retryable) for e in tap.errors] == [(code, session.log_id, retryable)]


async def test_a10_a_new_connection_never_repeats_an_id(by_hand):
    hand = await by_hand()
    for last in (False, True):
        await hand.session.hear("Hello")
        await hand.reply("r1", "Hi.", 1000, 0.1)
        await until(hand.call)
        if not last:
            await hand.session.expire()
            hand.session = await hand.sim.session()
    ids = {tuple(chunk.stream_id.split(":", 1)) for chunk in hand.tap.chunks}
    assert sorted(name for _, name in ids) == ["input:question_1"] * 2 + ["response:r1"] * 2
    assert len({namespace for namespace, _ in ids}) == 2


async def test_a11_a_burst_is_paced_whole_in_20_ms_events_and_then_zeros_keep_the_line(by_hand):
    hand = await by_hand()
    session, pcm = hand.session, counting(2.8)  # at once, the service would refuse it
    await hand.call.send_audio(pcm)
    await hand.start("r1")
    await session.until(lambda: any(session.audio))
    await hand.user("started")
    await session.expect("response.cancel")
    assert len(without_zeros(session.audio)) < len(pcm), "the cancel waited behind the audio"
    await session.until(lambda: session.audio.endswith(pcm[-640:] + silence(0.3)))
    assert without_zeros(session.audio) == pcm
    sizes = {b.audio_before - a.audio_before for a, b in pairwise(session.arrivals) if a.type == APPEND}
    assert sizes == {640}


async def test_a11_an_idle_link_closes_until_the_user_speaks(serve_duplex, place, speech):
    gateway, sim = await serve_duplex(duplex={"idle_timeout_ms": 200})
    call, first = await place(gateway), await sim.session()
    await first.wait_closed()
    await call.send_audio(silence(1))
    assert without_audio(await so_far(call) + await so_far(call)) == []
    assert len(sim.handshakes) == len(first.received("session.close")) == 1
    await call.send_audio(speech)
    await sim.session()


async def test_f8_speech_that_redials_a_slow_provider_reaches_it_whole(serve_duplex, place, speech):
    spoken = without_zeros(speech[:16_000])

    async def check(mode):
        gateway, sim = await serve_duplex(sim={"automatic": False})
        call, first = await place(gateway, mode=mode), await sim.session()
        await first.fail(Fault.NO_TURN)
        await first.wait_closed()
        assert without_audio(await so_far(call) + await so_far(call)) == [], "going idle is no failure"
        sim.handshake_delay = 0.8
        await call.send_audio(silence(0.5) + speech[:16_000])
        second = await sim.session()
        await second.until(lambda: len(without_zeros(second.audio)) >= len(spoken))
        assert without_zeros(second.audio) == spoken

    await asyncio.gather(*map(check, ["duplex", "manual", "vad"]))


async def test_f20_a_provider_that_keeps_closing_gets_three_tries_and_the_device_one_error(
    serve_duplex, place
):
    gateway, sim = await serve_duplex()
    call = await place(gateway)
    for _ in range(3):
        await (await sim.session()).close(1008, "policy")
    [error] = [event.reason for event in await to_the_close(call) if isinstance(event, Failure)]
    assert "1008" in error
    assert len(sim.handshakes) == 3


async def test_f20_redials_are_spread_out_and_stop_when_the_device_leaves(serve_duplex, place):
    gateway, sim = await serve_duplex(sim={"automatic": False, "limits": Limits(gap=math.inf)})
    staying = await asyncio.gather(*(place(gateway) for _ in range(20)))
    leaving = await asyncio.gather(*(place(gateway) for _ in range(20)))
    dropped = list(sim.sessions)
    sim.timing = replace(sim.timing, created=math.inf)
    for session in dropped:
        session.drop()
    await asyncio.gather(*(session.wait_closed() for session in dropped))
    for call in leaving:
        await call.connection.close()
    await eventually(lambda: len(gateway.calls) == len(staying))
    await asyncio.sleep(1)  # the longest first wait
    await eventually(lambda: sum(bool(s.config) and not s.closed for s in sim.sessions) == len(staying))
    times = [session.arrivals[0].at for session in sim.sessions if not session.closed]
    assert max(times) - min(times) > 0.1


async def test_f21_after_an_expiry_the_new_session_has_the_instructions_tools_and_history(
    serve_duplex, place
):
    def lamp():
        """Switch the lamp."""

    gateway, sim = await serve_duplex(
        Turn("My name is Ada.", Reply("Hello, Ada.", seconds=0.1)),
        Turn("Who am I?", lambda session: Reply(session.history[0][1], seconds=0.1)),
    )
    call = await place(gateway, await new_token(gateway, instructions="Be kind."), tools=[lamp])
    await call.send_audio(tone(0.1))
    await until(call)
    await (await sim.session()).expire()
    second = await sim.session()
    assert second.instructions == "Be kind."
    assert [tool["name"] for tool in second.config["session"]["tools"]] == ["lamp"]
    assert second.history == [("user", "My name is Ada."), ("assistant", "Hello, Ada.")]
    await call.send_audio(tone(0.1))
    events = await until(call)
    assert (texts_of(events, Prompt), texts_of(events)) == (["Who am I?"], ["My name is Ada."])
    assert not [event for event in events if isinstance(event, Failure | Listen)]
