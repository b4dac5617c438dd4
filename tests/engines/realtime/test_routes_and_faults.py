"""More of the table in `test_contract.py`: other routes, every way to lose a provider, and tools."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from talkover.errors import InputError, ProviderError
from talkover.speech import Toolkit
from talkover.stream import INTERRUPTED, TEXT, Chunk
from talkover.testing import Call, Failure, Reply, Turn, tone
from tests.calls import eventually, level
from tests.engines.realtime.test_contract import HELLO, TALKERS, every, pitch
from tests.library import (
    KINDS,
    QUICK,
    Session,
    audio,
    bos,
    check_markers,
    ends_speech,
    eos,
    errors,
    heard,
    is_speech,
    said,
    speech_of,
    utterance,
)

PICTURE = Chunk("a", "user", None, b"\xff\xd8", "image/jpeg")


@pytest.mark.parametrize("channels", [1, 2, 6])
@pytest.mark.parametrize("rate", [8000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000])
async def test_s50_each_rate_and_channel_count_keeps_its_pitch_and_length(begin, rate, channels):
    call, sim = await begin("dialogue", sim={"automatic": False})
    pcm = np.repeat(np.frombuffer(tone(0.2, rate), np.int16), channels).tobytes()
    call.send(audio(pcm, mime=f"audio/L16;rate={rate};channels={channels}"))
    await call.finish()
    [session] = sim.sessions
    assert len(session.audio) == 6400 and abs(pitch(session.audio, 16_000) - 440) < 8


@every
@pytest.mark.parametrize("mime", ["audio/mpeg", "audio/ogg", "audio/flac", "audio/wav"])
async def test_s50_a_stream_that_is_not_of_its_type_fails_the_call(begin, kind, mime):
    call, _ = await begin(kind, sim={"strict": False})
    call.send(bos(), audio(b"not audio " * 99, mime=mime), eos())
    with pytest.raises(InputError, match=mime):
        await call.finish()


@pytest.mark.parametrize("kind", [kind for kind in KINDS if not kind.endswith("ptt")])
async def test_s4_another_route_of_the_user_keeps_its_own_markers(begin, kind):
    call, _ = await begin(kind)
    call.send(bos(), PICTURE, eos())
    assert await call.finish() == [bos(), PICTURE, eos()]


@every
async def test_s2_s3_s4_another_channel_of_the_turn_passes_through_and_does_not_end_it(begin, kind):
    call, sim = await begin(kind, HELLO)
    picture, start, sound, end = replace(PICTURE, bos=True, eos=True), *utterance()
    call.send(start, audio(sound.part[:3200]), picture, audio(sound.part[3200:]), end)
    await call.until(ends_speech)
    chunks = await call.finish()
    assert [chunk for chunk in chunks if chunk.label is None] == [start, picture, end]
    assert (heard(chunks), errors(chunks), len(sim.sessions)) == (["Hello."], [], 1)


@pytest.mark.parametrize("kind", ["dialogue-ptt", "ast-ptt"])
async def test_s3_the_eos_of_a_text_channel_commits_nothing(begin, kind):
    call, sim = await begin(kind, HELLO)
    note = Chunk("a", "user", None, "A note.", TEXT, bos=True, eos=True)
    call.send(audio(utterance()[1].part, bos=True), note)
    session = await sim.session()
    await session.until(lambda: session.turns)
    assert await call.finish() == [note]


async def lose(session, kind, how):
    if (kind, how) == ("openai", "error"):
        await session.error("server_error", "busy", type="server_error")
    elif how == "error":
        await session.fail(Failure.BUSY)
    await session.close() if how != "drop" else session.drop()


@every
@pytest.mark.parametrize("how", ["close", "drop", "error"])
async def test_s1_s2_s10_s38_s50_a_loss_in_mid_reply_ends_every_route(begin, kind, how):
    slow = Turn("One.", Reply("Cut off.", seconds=60))
    call, sim = await begin(kind, slow, HELLO, sim={"timing": replace(QUICK, speed=10), "strict": False})
    call.send(*utterance())
    await call.until(is_speech)
    await lose(sim.sessions[0], kind, how)
    if kind in TALKERS:
        assert (await call.until(ends_speech)).error not in (None, INTERRUPTED)
        await eventually(lambda: len(sim.sessions) == 2)
        call.send(*utterance("b"))
        await call.until(ends_speech)
        assert heard(await call.finish()) == ["One.", "Hello."]
    else:
        with pytest.raises(ProviderError) as caught:
            await call.finish()
        assert caught.value.log_id == sim.sessions[0].log_id
        assert errors(call.chunks)
        check_markers(call.chunks)
    assert how != "error" or any(chunk.error_code and chunk.retryable for chunk in call.chunks)


@every
async def test_s8_a_call_that_fails_leaves_the_others_running(library, kind):
    adapter, sim = await library(kind, HELLO, sim={"strict": False})
    doomed, other = Session(adapter), Session(adapter)
    start, sound, end = utterance()
    other.send(start, audio(sound.part[:3200]))
    await eventually(lambda: any(session.audio for session in sim.sessions))
    doomed.send(bos(), audio(mime="audio/x-unheard-of"))
    with pytest.raises(InputError):
        await doomed.finish()
    other.send(audio(sound.part[3200:]), end)
    await other.until(ends_speech)
    assert said(await other.finish()) == "Hi there."


@every
async def test_f18_speech_after_a_long_silent_wait_is_transcribed(begin, kind):
    idle = {} if kind == "duplex" else {"idle": 5}
    call, sim = await begin(kind, HELLO, Turn("Again.", HELLO.reply), sim=idle)
    call.send(*utterance())
    await call.until(ends_speech)
    await asyncio.sleep(0.1)
    sim.clock.advance(20)
    await asyncio.sleep(0.15)
    call.send(*utterance("b"))
    await call.until(ends_speech)
    assert heard(await call.finish()) == ["Hello.", "Again."]


async def test_f18_translation_outlasts_a_pause_inside_a_route(begin):
    call, _ = await begin("ast", HELLO, Turn("Again.", HELLO.reply), sim={"idle": 1})
    sound = utterance()[1]
    call.send(sound)
    await call.until(ends_speech)
    await asyncio.sleep(1.3)
    call.send(sound)
    assert heard(await call.finish()) == ["Hello.", "Again."]


@pytest.mark.parametrize("kind", ["duplex", "openai"])
async def test_s11_s12_closing_cancels_a_running_tool_and_sends_no_result(begin, kind):
    running, stopped = asyncio.Event(), asyncio.Event()

    async def wait():
        """Never return."""
        running.set()
        try:
            await asyncio.Future()
        finally:
            stopped.set()

    asks = Reply(calls=[Call("wait", {})], then=Reply(audio=level(0, 0.1)))
    call, sim = await begin(kind, Turn("Wait.", asks), tools=Toolkit.of(wait))
    call.send(*utterance())
    await asyncio.wait_for(running.wait(), 20)
    await call.output.aclose()
    assert stopped.is_set()
    await sim.sessions[0].wait_closed()
    assert not sim.sessions[0].received("conversation.item.create")


async def test_f11_a_barge_in_during_a_tool_wait_truncates_to_no_more_than_was_sent(begin):
    """At a tenth of the scale: 265 ms of audio, and speech at 910 ms."""
    go = asyncio.Event()

    async def wait():
        """Take a while."""
        await go.wait()

    asks = Reply("One moment.", seconds=0.265, calls=[Call("wait", {})], then=HELLO.reply)
    call, sim = await begin("openai", Turn("Wait.", asks), HELLO, tools=Toolkit.of(wait))
    call.send(*utterance())
    await call.until(lambda _: len(speech_of(call.chunks)) == 265 * 48)
    await asyncio.sleep(0.91)
    call.send(*utterance("b"))
    [session] = sim.sessions
    await session.until(lambda: session.turns == 2)
    go.set()
    assert heard(await call.finish()) == ["Wait.", "Hello."]
    assert all(cut["audio_end_ms"] <= 265 for cut in session.received("conversation.item.truncate"))
