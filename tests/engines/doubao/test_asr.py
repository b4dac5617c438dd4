import asyncio
import io
import json
import math
import time

import numpy as np
import pytest
import soundfile

from talkover.engines.doubao import asr
from talkover.engines.doubao.asr import AsrConfig, StreamingAsr
from talkover.errors import InputError, ProviderError
from talkover.stream.media import AudioEncoder
from talkover.testing import AsrSimulator, SpeechQuirks, Turn, silence, tone
from tests.engines.doubao.speech import audio, client, finals, forever, given, run

TWO = tone(0.8) + silence(1) + tone(0.8)


@pytest.fixture
async def sim(stack, monkeypatch):
    monkeypatch.setenv("DOUBAO_API_KEY", "key")
    return await stack.enter_async_context(AsrSimulator([Turn("What time is it?"), Turn("你好。")]))


def mp3(pcm):
    soundfile.write(file := io.BytesIO(), np.frombuffer(pcm, np.int16) / 32768, 16_000, format="MP3")
    return file.getvalue()


def adapter(sim, **options):
    return StreamingAsr(client(sim), AsrConfig(**options))


@pytest.mark.parametrize("variant", ["bigmodel", "bigmodel_async", "bigmodel_nostream"])
async def test_each_sentence_is_a_route_with_its_times(sim, variant):
    sim.quirks = SpeechQuirks(gzip=True, repeat_definite=True)
    chunks = await run(
        adapter(sim, variant=variant), *(audio(TWO[at : at + 333]) for at in range(0, len(TWO), 333))
    )
    assert [(c.part, c.span_ms) for c in chunks if c.eos] == [
        ("What time is it?", (0, 800)),
        ("你好。", (1800, 2600)),
    ]
    assert any(not chunk.eos for chunk in chunks) == (variant != "bigmodel_nostream")
    assert {(c.role, c.label, c.mime) for c in chunks} == {("user", "transcript", "text/plain")}
    assert sim.sessions[0].audio == TWO


@pytest.mark.parametrize(
    ("mime", "parts"),
    [
        ("audio/pcm; channels=2; rate=22050", lambda: [tone(1, 44_100)]),
        ("audio/mpeg", lambda: [mp3(tone(1))]),
        ("audio/ogg", lambda: AudioEncoder("audio/ogg").encode(tone(1), last=True)),
        ("audio/opus", lambda: AudioEncoder("audio/opus").encode(tone(1), last=True)),
    ],
)
async def test_s50_any_input_format_goes_up_as_pcm(sim, mime, parts):
    assert finals(await run(adapter(sim), *(audio(part, mime=mime) for part in parts()))) == [
        "What time is it?"
    ]
    assert len(sim.sessions[0].audio) == pytest.approx(32_000, abs=1000)


@pytest.mark.parametrize("mime", ["audio/aac", None, "audio/opus"])
async def test_s50_illegal_or_corrupt_audio_fails_before_connecting(sim, mime):
    with pytest.raises(InputError):
        await run(adapter(sim), audio(b"\3\0junk", mime=mime))
    assert not sim.handshakes


@pytest.mark.parametrize("pcm", [b"", silence(1)], ids=["nothing", "silence"])
async def test_no_speech_gives_one_empty_transcript(sim, pcm):
    assert [(c.part, c.bos, c.eos, c.error) for c in await run(adapter(sim), audio(pcm))] == [
        ("", True, True, None)
    ]


async def test_f18_speech_after_a_long_gap_is_transcribed(sim, monkeypatch):
    monkeypatch.setattr(asr, "IDLE_S", 0.05)

    async def gap():
        await (await sim.session()).wait_closed()
        sim.clock.advance(20)

    chunks = await run(adapter(sim), audio(tone(1)), gap, audio(tone(1), eos=True))
    assert [(c.part, c.span_ms) for c in chunks if c.eos] == [
        ("What time is it?", (0, 1000)),
        ("你好。", (1000, 2000)),
    ]


async def test_a_recording_is_sent_no_faster_than_speed(sim):
    start = time.monotonic()
    await run(adapter(sim, speed=2), audio(silence(2 * asr.LEAD_S + 1)))
    assert time.monotonic() - start >= 0.49


async def test_s50_a_provider_that_stops_reading_holds_the_input_back_and_then_fails(sim):
    async def endless():
        yield audio(tone(0.2))
        (await sim.session()).block_reads()
        for _ in range(3600):
            yield audio(silence(1))
        raise AssertionError("an hour of audio was taken")

    with pytest.raises(ProviderError, match="did not answer"):
        await asyncio.wait_for(collect(adapter(sim, speed=math.inf, timeout_s=1).transform(endless())), 60)


async def collect(output):
    return [chunk async for chunk in output]


@pytest.mark.parametrize(("result", "last", "cause"), [([{}], False, "unknown shape"), ({}, True, "ended")])
async def test_a_result_out_of_shape_or_out_of_turn_is_a_provider_error(sim, result, last, cause):
    call = asyncio.create_task(collect(adapter(sim).transform(given(audio(tone(0.2)), forever))))
    await (await sim.session()).emit({"result": result}, last=last)
    with pytest.raises(ProviderError, match=cause):
        await call


async def test_options_reach_the_service(sim):
    await run(adapter(sim, hotwords=['say "x"'], second_pass=True, silence_ms=300), audio(tone(0.2)))
    request = sim.sessions[0].config["request"]
    assert json.loads(request["corpus"]["context"]) == {"hotwords": [{"word": 'say "x"'}]}
    assert (request["enable_nonstream"], request["end_window_size"]) == (True, 300)
    with pytest.raises(ValueError, match="bigmodel_nostream"):
        AsrConfig(language="ja-JP")


@pytest.mark.parametrize("buffer", [bytearray, memoryview])
async def test_audio_in_a_buffer_is_heard(sim, buffer):
    assert finals(await run(adapter(sim), audio(buffer(tone(0.5))))) == ["What time is it?"]


@pytest.mark.parametrize(
    ("item", "cause"), [(b"..", "Chunk objects, not bytes"), (audio(np.zeros(2)), "ndarray")]
)
async def test_what_is_no_chunk_of_bytes_is_named(sim, item, cause):
    async def source():
        yield item

    with pytest.raises(InputError, match=cause):
        await collect(adapter(sim).transform(source()))
