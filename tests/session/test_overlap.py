"""Speech over a reply, from the device's side. The shard's rules are tested in Rust, on a simulated clock."""

import asyncio
from collections import deque

import numpy as np
import pytest

from talkover.client import Audio, End, Prompt
from talkover.frames import FrameType, encode_frame
from talkover.stream import Chunk, pcm_mime
from talkover.testing import silence
from tests.calls import (
    as_audio,
    audio_of,
    bare_call_in_mid_reply,
    eventually,
    history_of,
    holding_the_gil,
    level,
    seconds_at,
    so_far,
    texts_of,
    until,
    until_true,
)
from tests.models import recording
from tests.parrot import VOICE, WORD_S, parrot

WORDS = " ".join(f"w{number:02}" for number in range(20))


async def playing(call):
    return await until_true(call, lambda events: seconds_at(events, VOICE) > 0.1)


def paused(events):
    pcm = np.trim_zeros(np.frombuffer(audio_of(events), np.int16))
    return np.count_nonzero(pcm == 0) > 800


@pytest.mark.parametrize("words", ["Mm-hm.", "嗯", ""])
async def test_a_backchannel_pauses_a_cascades_reply_and_leaves_no_trace(serve, place, speech, words):
    gateway = await serve(parrot(words), greeting=WORDS)
    call = await place(gateway)
    events = await playing(call)
    await call.send_audio(speech[:16_000] + silence(0.8), realtime=True)
    events += await until(call)
    await so_far(call)
    assert paused(events)
    assert seconds_at(events, VOICE) == pytest.approx(20 * WORD_S, abs=0.02)
    assert (texts_of(events), texts_of(events, Prompt)) == ([WORDS], [])
    assert await history_of(gateway, call.npcid) == [("model", WORDS, False)]


@pytest.mark.parametrize(("words", "on"), [("Stop.", True), ("Mm-hm.", False)])
async def test_words_end_the_reply_and_with_the_setting_off_any_speech_does(serve, place, speech, words, on):
    gateway = await serve(parrot(words), greeting=WORDS * 9, pause_on_speech=on)
    call = await place(gateway)
    await playing(call)
    await call.send_audio(speech[:16_000] + silence(0.8), realtime=True)
    await until(call)
    assert texts_of(await until(call), Prompt) == [words]
    await so_far(call)
    history = await history_of(gateway, call.npcid)
    assert [(role, cut) for role, _, cut in history] == [("model", True), ("user", False), ("model", False)]


async def test_the_echo_of_a_cascades_reply_is_no_turn(serve, place):
    class Voice:
        async def transform(self, source):
            async for _ in source:
                yield Chunk("v", "model", "assistant", recording("capital"), pcm_mime(16_000))

    engine = parrot(voice=Voice())
    call = await place(await serve(engine, greeting="Hello.", frame_ms=20))
    events, late = [], deque([np.zeros(320, np.int16)] * 4)
    while not events or not isinstance(events[-1], End):
        events.append(event := await call.recv())
        if isinstance(event, Audio):
            late.append(np.frombuffer(event.pcm, np.int16) // 6)
            await call.send_audio(late.popleft())
    assert recording("capital") in audio_of(events)
    assert engine.stages.recognizer.audio == b""


async def test_long_speech_that_the_provider_misses_ends_its_reply_and_holds_the_gate(
    serve_duplex, place, speech
):
    gateway, sim = await serve_duplex(sim={"automatic": False})
    call = await place(gateway)
    provider = await sim.session()
    await provider.emit("response.output_audio.started")
    await provider.send_audio(level(VOICE, 9))
    await playing(call)
    gate = next(iter(gateway.calls._all)).session.gate
    speaking = asyncio.create_task(call.send_audio(speech * 3, realtime=True))
    await provider.expect("response.cancel")
    await until(call)
    assert (gate.interruptions, gate.is_open(0, 0)) == (1, False)
    await speaking
    await eventually(lambda: gate.is_open(0, 0))


async def test_a_reply_pauses_and_resumes_while_python_holds_the_gil(serve, speech):
    gateway = await serve(parrot(), frame_ms=20, greeting=WORDS * 4)
    voice = encode_frame(FrameType.AUDIO, "duplex00", 0, silence(0.02) + speech[:16_000])
    async with bare_call_in_mid_reply(gateway) as (device, parser, frames):
        frames += parser.feed(holding_the_gil(device, 1.8, send=voice))
    assert paused(as_audio(frames))
