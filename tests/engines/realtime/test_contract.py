"""S26, S50 and S51: one table of adapters, and the cases of media and lifecycle that they all share."""

import asyncio
import io
import random
import subprocess
import sys
from contextlib import aclosing
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import uvloop
from pydantic import ValidationError

from talkover.errors import ConfigError, InputError, ProviderError
from talkover.stream import INTERRUPTED, TEXT, Chunk, pcm_mime
from talkover.stream.media import AudioDecoder, AudioEncoder
from talkover.testing import Auth, Reply, Turn, tone
from tests.calls import eventually, level
from tests.library import (
    KINDS,
    QUICK,
    VOICE,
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
    samples_at,
    speech_of,
    utterance,
)

SPOKEN = [kind for kind in KINDS if kind != "dialogue-text"]
TALKERS = [kind for kind in SPOKEN if not kind.startswith("ast")]
every = pytest.mark.parametrize("kind", SPOKEN)
talkers = pytest.mark.parametrize("kind", TALKERS)
HELLO = Turn("Hello.", Reply("Hi there.", audio=level(3000, 0.3)))


def mp3(pcm):
    file = io.BytesIO()
    soundfile.write(file, np.frombuffer(pcm, np.int16), 16_000, format="MP3")
    return file.getvalue()


def stereo(pcm):
    return np.repeat(np.frombuffer(pcm, np.int16), 2).tobytes()


def pitch(pcm, rate):
    samples = np.frombuffer(bytes(pcm), np.int16)
    return np.argmax(abs(np.fft.rfft(samples))) * rate / len(samples)


@every
async def test_s1_s2_s5_s10_s23_a_turn_is_a_transcript_and_a_reply_in_text_and_speech(library, kind):
    adapter, sim = await library(kind, HELLO, sim={"timing": replace(QUICK, usage=(0, 0))})
    usage = []
    call = Session(adapter, on_usage=usage.append)
    call.send(*utterance())
    await call.until(ends_speech)
    await eventually(lambda: usage)
    chunks = await call.finish()
    assert (heard(chunks), said(chunks), errors(chunks)) == (["Hello."], "Hi there.", [])
    assert abs(len(speech_of(chunks)) / 2 / KINDS[kind].rate - 0.3) < 0.001
    assert {(type(c), c.role, c.label, c.mime, c.input_id) for c in chunks} == {
        (Chunk, "user", "transcript", TEXT, "a"),
        *((Chunk, "model", "assistant", mime, "a") for mime in (None, TEXT, pcm_mime(KINDS[kind].rate))),
    }
    await sim.sessions[0].wait_closed()


FORMATS = {
    "8k": lambda: ("audio/L16;rate=8000", [tone(0.2, 8000)]),
    "22k": lambda: ("audio/pcm;rate=22050", [tone(0.2, 22_050)]),
    "24k-odd-pieces": lambda: ("audio/pcm;rate=24000", [tone(0.2, 24_000)[:4063], tone(0.2, 24_000)[4063:]]),
    "44k": lambda: ("audio/pcm;rate=44100", [tone(0.2, 44_100)]),
    "48k-stereo": lambda: ("Audio/L16; Channels=2 ;RATE=48000", [stereo(tone(0.2, 48_000))]),
    "mp3": lambda: ("audio/mpeg", [mp3(VOICE)]),
    "opus": lambda: ("audio/opus", AudioEncoder("audio/opus").encode(VOICE, last=True)),
    "ogg": lambda: ("audio/ogg", AudioEncoder("audio/ogg").encode(VOICE, last=True)),
}


@pytest.mark.parametrize(
    ("kind", "form"),
    [
        (kind, form)
        for kind in SPOKEN
        for form in FORMATS
        if kind == "dialogue-ptt" or form in ("mp3", "opus")
    ],
)
async def test_s3_s4_any_input_format_reaches_the_provider_as_the_same_sound(begin, kind, form):
    call, sim = await begin(kind, sim={"automatic": False})
    mime, parts = FORMATS[form]()
    last = len(parts) - 1
    call.send(*(audio(part, mime=mime, bos=n == 0, eos=n == last) for n, part in enumerate(parts)))
    session, rate = await sim.session(), KINDS[kind].uplink_rate
    await session.until(lambda: len(session.audio) >= 0.19 * 2 * rate)
    assert abs(pitch(session.audio[: int(0.19 * rate) * 2], rate) - 440) < 8


@every
@pytest.mark.parametrize(
    ("mime", "part"),
    [("audio/x-unheard-of", b"00"), ("audio/pcm;rate=fast", b"00"), ("audio/opus", b"\xff" * 3)],
)
async def test_an_illegal_type_or_a_corrupt_frame_fails_the_call(begin, kind, mime, part):
    call, _ = await begin(kind)
    call.send(bos(), audio(part, mime=mime), eos())
    with pytest.raises(InputError, match="audio/"):
        await call.finish()


@pytest.mark.parametrize("kind", ["duplex", "ast-ptt"])
@pytest.mark.parametrize("output", ["audio/opus", "audio/ogg", "audio/pcm;rate=8000"])
async def test_speech_comes_in_the_form_asked_for(begin, kind, output):
    call, _ = await begin(kind, Turn("Hello.", Reply("Hi.", audio=tone(0.6, 24_000))), output=output)
    call.send(*utterance())
    await call.until(ends_speech)
    decoder = AudioDecoder(output)
    pcm = b"".join(decoder.decode(c.part) for c in await call.finish() if is_speech(c) and c.part)
    assert abs(len(pcm) / 32_000 - 0.6) < 0.07 and abs(pitch(pcm, 16_000) - 440) < 8


@pytest.mark.parametrize("kind", KINDS)
async def test_s4_other_routes_pass_through_unchanged(begin, kind):
    call, _ = await begin(kind)
    others = [
        Chunk("p", "user", None, b"\xff\xd8", "image/jpeg"),
        Chunk("m", "model", None, "x", TEXT, bos=True),
    ]
    call.send(*others)
    assert await call.finish() == others


@pytest.mark.parametrize("kind", ["duplex", "dialogue", "openai"])
async def test_s39_repeated_and_misplaced_markers_are_local(begin, kind):
    call, sim = await begin(kind, HELLO)
    call.send(eos(), bos(), bos(), audio(VOICE[:3200]), eos(), eos(), *utterance("b"))
    await call.until(ends_speech)
    assert heard(await call.finish()) == ["Hello."] and len(sim.handshakes) == 1


@pytest.mark.parametrize("kind", KINDS)
async def test_s6_s7_s9_s25_construction_checks_the_config_and_opens_nothing(library, kind, monkeypatch):
    adapter, sim = await library(kind)
    with pytest.raises(ValidationError):
        KINDS[kind].adapter(sim.url, response_timeout_ms=0)
    with pytest.raises(InputError):
        KINDS[kind].adapter(sim.url, output="audio/mpeg")
    with pytest.raises(ValidationError):
        KINDS[kind].adapter(
            sim.url, **{"mode": "push_to_talk"} if kind in ("duplex", "openai") else {"tools": []}
        )
    for name in ("DOUBAO_API_KEY", "DUPLEX_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(name)
    with pytest.raises(ConfigError, match="_API_KEY"):
        await Session(adapter).finish()
    assert not sim.handshakes


@pytest.mark.parametrize("kind", ["duplex", "openai", "ast", "ast-ptt"])
async def test_s2_a_terminal_error_is_raised_with_its_code_and_log_id(begin, kind):
    call, sim = await begin(kind, sim={"auth": Auth(key="another")})
    call.send(*utterance())
    with pytest.raises(ProviderError, match="_API_KEY") as caught:
        await call.finish()
    assert (caught.value.code, caught.value.retryable) == ("401", False)
    assert caught.value.log_id == sim.handshakes[-1].log_id


@every
async def test_s8_cancelling_one_call_leaves_the_others_running(library, kind):
    adapter, sim = await library(kind, Turn("First.", "Lost."), HELLO)
    doomed, other = Session(adapter), Session(adapter)
    doomed.send(bos(), audio())
    await eventually(lambda: any(session.turns for session in sim.sessions))
    await doomed.output.aclose()
    other.send(*utterance())
    await other.until(ends_speech)
    assert said(await other.finish()) == "Hi there."


@every
@pytest.mark.parametrize("blocked", ["handshake", "send", "receive"])
async def test_s11_s12_cancelling_stops_everything_however_it_is_blocked(library, kind, blocked, monkeypatch):
    monkeypatch.setattr("talkover.stream.scope.PARTING_S", 0.02)
    adapter, sim = await library(
        kind, sim={"automatic": False, "handshake_delay": 60 * (blocked == "handshake")}
    )
    stopped = asyncio.Event()

    async def source():
        try:
            yield bos()
            yield audio()
            await (await sim.session()).until(lambda: reading.done() or ready.is_set(), None)
            while blocked == "send":
                yield audio(bytes(320_000))
            await asyncio.Future()
        finally:
            stopped.set()

    ready, before = asyncio.Event(), asyncio.all_tasks()
    async with aclosing(source()) as chunks:
        reading = asyncio.ensure_future(anext(adapter.transform(chunks)))
        if blocked != "handshake":
            session = await eventually(lambda: sim.sessions and sim.sessions[0].audio and sim.sessions[0])
            (session.block_reads if blocked == "send" else session.stall)()
            ready.set()
            sim.changes.notify()
        await asyncio.sleep(0.03)
        reading.cancel()
        with pytest.raises(asyncio.CancelledError):
            await reading
        left = [task.get_coro().cr_code.co_filename for task in asyncio.all_tasks() - before]
        assert not [name for name in left if "talkover/engines" in name or "talkover/stream" in name]
    assert stopped.is_set()
    if blocked == "receive":
        await session.wait_closed()


@every
async def test_s13_closing_twice_and_while_another_task_receives(begin, kind):
    call, sim = await begin(kind, sim={"automatic": False})
    call.send(bos(), audio())
    session = await sim.session()
    await session.until(lambda: session.audio)
    receiving = asyncio.ensure_future(anext(call.output, "ended"))
    await asyncio.sleep(0)
    await asyncio.gather(call.output.aclose(), call.output.aclose())
    await call.output.aclose()
    assert await receiving == "ended"
    await session.wait_closed()


async def test_s12_leaving_the_loop_early_ends_the_call(library):
    adapter, sim = await library("dialogue-ptt", HELLO)

    async def source():
        for chunk in utterance():
            yield chunk
        await asyncio.Future()

    async for _ in adapter.transform(source()):
        break
    await sim.sessions[0].wait_closed()


@every
async def test_s14_a_consumer_that_does_not_read_never_slows_the_provider(begin, kind):
    long = Turn("Hello.", Reply("Long.", audio=level(3000, 40)))
    call, _ = await begin(kind, long, sim={"timing": replace(QUICK, speed=1e6)})
    call.send(*utterance())
    await eventually(lambda: any(is_speech(chunk) and chunk.eos for chunk in call.unread()))
    assert abs(len(speech_of(await call.finish())) / 2 / KINDS[kind].rate - 40) < 0.001


@talkers
@pytest.mark.parametrize("stage", ["pending", "text", "audio", "unread"])
async def test_s27_barge_in_gives_one_interrupted_eos_and_silences_the_old_reply(begin, kind, stage):
    old = Turn(
        "One.", Reply("An old reply of many words.", audio=level(1000, 1 if stage == "unread" else 60))
    )
    speed = {"speed": 1e6} if stage == "unread" else {"speed": 10, "reply": 30 * (stage == "pending")}
    call, sim = await begin(kind, old, HELLO, sim={"timing": replace(QUICK, **speed)})
    call.send(*utterance())
    if stage == "pending":
        await call.until(lambda chunk: heard([chunk]))
        if kind == "openai":  # its simulator reads the delay only after the transcript
            await eventually(lambda: any(each["type"] == "response.created" for each in sim.sessions[0].sent))
        await asyncio.sleep(0.02)
        sim.sessions[0].timing = QUICK
    elif stage == "unread":
        await eventually(lambda: any(is_speech(chunk) and chunk.eos for chunk in call.unread()))
    else:
        await call.until(is_speech if stage == "audio" else lambda chunk: said([chunk]))
    call.send(*utterance("b"))
    if stage == "unread":
        await eventually(lambda: errors(call.unread()))
    if (stage, kind) == ("pending", "openai"):  # its simulator notices a cancellation only when it wakes
        await eventually(lambda: sim.sessions[0].turns == 2)
        sim.clock.advance(30)
    await call.until(lambda chunk: ends_speech(chunk) and not chunk.error)
    chunks = await call.finish()
    cuts = errors(chunks)
    assert [cut.error for cut in cuts] == [INTERRUPTED] * (stage != "pending")
    after = chunks[chunks.index(cuts[0]) :] if stage in ("text", "audio") else chunks
    assert (said(after), samples_at(after, 1000), samples_at(after, 3000)) == ("Hi there.", 0, 7200)
    assert len(sim.handshakes) == 1


@talkers
async def test_s26_a_lost_session_ends_its_routes_and_is_replaced(begin, kind, monkeypatch):
    monkeypatch.setattr("talkover.engines.realtime.conversation.BACKOFF_S", 0.01)
    slow = Turn("One.", Reply("Cut off.", seconds=60))
    call, sim = await begin(kind, slow, HELLO, sim={"timing": replace(QUICK, speed=10)})
    call.send(*utterance())
    await call.until(is_speech)
    (await sim.session()).drop()
    broken = await call.until(ends_speech)
    assert broken.error and broken.error != INTERRUPTED
    await sim.session()
    call.send(*utterance("b"))
    await call.until(ends_speech)
    assert heard(await call.finish()) == ["One.", "Hello."]


@every
async def test_s41_what_was_said_before_the_end_of_input_is_answered(begin, kind):
    call, _ = await begin(kind, HELLO)
    call.send(*utterance())
    if kind == "dialogue":  # it does not wait for an utterance that the service has yet to end
        await call.until(lambda chunk: heard([chunk]))
    chunks = await call.finish()
    assert (said(chunks), errors(chunks)) == ("Hi there.", []) and samples_at(chunks, 3000) > 4700


@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop])
@pytest.mark.filterwarnings("error")
def test_s52_calls_closed_at_random_moments_leave_nothing_on_either_loop(new_loop, monkeypatch):
    for name in ("DOUBAO_API_KEY", "DUPLEX_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "test-key")
    chance, unhandled = random.Random(7), []

    async def one(adapter, whole):
        call = Session(adapter)
        call.send(*utterance())
        if whole:
            await call.until(ends_speech)
            return check_markers(await call.finish())
        await asyncio.sleep(chance.uniform(0, 0.5))
        return await call.output.aclose()

    async def many(kind):
        async with KINDS[kind].simulator(lambda _: HELLO, timing=QUICK, strict=False) as sim:
            adapter = KINDS[kind].adapter(sim.url)
            await asyncio.gather(*(one(adapter, whole=number < 2) for number in range(8)))
            await eventually(lambda: all(session.closed for session in sim.sessions))

    async def main():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: unhandled.append(context))
        await asyncio.gather(*map(many, SPOKEN))
        await eventually(lambda: len(asyncio.all_tasks()) == 1)

    with asyncio.Runner(debug=True, loop_factory=new_loop) as runner:
        runner.run(main())
    assert not unhandled


async def test_a_call_that_is_never_closed_does_not_hold_up_the_exit(library):
    _, sim = await library("dialogue", sim={"strict": False})
    program = f"""
import asyncio
from talkover.speech import Dialogue, Doubao
async def source():
    await asyncio.Future()
    yield
async def main():
    global output
    output = Dialogue(Doubao(base_url={sim.url!r})).transform(source())
    await asyncio.sleep(0.1)
asyncio.run(main())
"""
    command = [sys.executable, "-W", "error", "-c", program]
    done = await asyncio.to_thread(subprocess.run, command, capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
