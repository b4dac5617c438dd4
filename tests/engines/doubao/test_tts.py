import asyncio
import json
from contextlib import aclosing

import pytest

from talkover.engines.doubao.client import Doubao
from talkover.engines.doubao.tts import IclTts, IclTtsConfig, SeedTts, SeedTtsConfig, pool
from talkover.errors import ConfigError, ProviderError
from talkover.stream import INTERRUPTED, Chunk
from talkover.stream.media import AudioDecoder
from talkover.testing import Failure, Reply, SpeechQuirks, Timing, TtsSimulator, tone
from tests.calls import eventually
from tests.engines.doubao.speech import client, forever, given, run, sound, text

SPEAKER, VOICE = "zh_female_vv_uranus_bigtts", tone(0.5, 24_000)
either = pytest.mark.parametrize("transport", ["websocket", "http"])


@pytest.fixture
async def sim(stack, monkeypatch):
    monkeypatch.setenv("DOUBAO_API_KEY", "key")
    timing = Timing(speech_text=0, speed=1000)
    return await stack.enter_async_context(TtsSimulator(lambda _: Reply(audio=VOICE), timing=timing))


def seed(sim, **options):
    return SeedTts(client(sim), SPEAKER, SeedTtsConfig(**options))


def said(sim):
    return "".join(synthesis.text for synthesis in sim.syntheses).strip()


@either
async def test_f3_audio_comes_in_whole_samples_whatever_the_service_does(sim, transport):
    sim.quirks = SpeechQuirks(
        odd_audio=True, gzip=True, unknown_events=True, bad_sentence_json=True, tts_ended=True
    )
    chunks = await run(seed(sim, transport=transport), *map(text, "One is here. Two!"))
    assert sound(chunks) == VOICE * 2
    assert {(c.role, c.label, c.mime, len(c.part) % 2) for c in chunks if c.part} == {
        ("model", "assistant", "audio/L16;rate=24000;channels=1", 0)
    }


@either
async def test_a_sentence_is_spoken_before_the_text_ends(sim, transport):
    output = seed(sim, transport=transport).transform(given(text("One is here. T"), forever))
    assert (await anext(output)).bos and (await anext(output)).part
    await output.aclose()


@either
async def test_f15_f16_markup_and_bare_punctuation_are_not_sent(sim, transport):
    chunks = await run(seed(sim, transport=transport), text("…"), text("…"))
    assert [(c.bos, c.eos, c.error) for c in chunks] == [(True, False, None), (False, True, None)]
    await run(seed(sim, transport=transport), *map(text, ["*", "*故宫*", "*😀，-3.5度"]))
    assert said(sim) == "故宫，-3.5度"


@either
async def test_text_over_the_services_limit_is_all_spoken(sim, transport):
    await run(seed(sim, transport=transport), text("长" * 1500))
    assert said(sim).count("长") == 1500


async def test_s4_a_transcript_is_not_spoken(sim):
    heard = Chunk("t", "user", "transcript", "Hello", "text/plain", bos=True, eos=True)
    assert await run(seed(sim), heard) == [heard]


@pytest.mark.parametrize("format", ["opus", "ogg"])
async def test_speech_can_come_as_opus(sim, format):
    chunks = [chunk for chunk in await run(seed(sim, format=format), text("Hi")) if chunk.part]
    decoder = AudioDecoder(chunks[0].mime)
    assert sum(len(decoder.decode(chunk.part)) for chunk in chunks) == pytest.approx(16_000, abs=1300)


@pytest.mark.parametrize(
    ("by", "message"),
    [(None, "server busy"), ("finish", "server busy"), ("drop", "cut short"), (429, "HTTP 429")],
)
async def test_s10_an_http_failure_is_typed_even_under_status_200(sim, by, message):
    sim.refuse_next(by) if by == 429 else sim.fail_next(Failure.BUSY, by)
    with pytest.raises(ProviderError, match=message) as caught:
        await run(seed(sim, transport="http"), text("Hi"))
    assert caught.value.retryable and caught.value.log_id == sim.handshakes[0].log_id


async def test_s6_each_adapter_has_its_own_voices_and_options(sim):
    await run(seed(sim, emotion="happy", style='say "hi"', pitch=-2, sample_rate=8000), text("Hi"))
    await run(IclTts(client(sim), "S_mine", IclTtsConfig(model="seed-tts-2.0-expressive")), text("Hi"))
    stock, cloned = sim.syntheses
    assert json.loads(stock.params["additions"]) == {
        "context_texts": ['say "hi"'],
        "post_process": {"pitch": -2},
    }
    assert stock.params["audio_params"]["emotion"] == "happy"
    assert (cloned.headers["X-Api-Resource-Id"], cloned.params["model"]) == (
        "seed-icl-2.0",
        "seed-tts-2.0-expressive",
    )
    for adapter, speaker in ((SeedTts, "S_mine"), (IclTts, SPEAKER), (SeedTts, " ")):
        with pytest.raises(ConfigError):
            adapter(Doubao(), speaker)


def whole(route):
    return text("Hi.", route, eos=True)


async def test_s12_the_routes_of_a_call_share_a_socket_that_ends_with_it(sim):
    adapter = seed(sim)
    for _ in range(2):
        assert sound(await run(adapter, *map(whole, "abc"))) == VOICE * 3
        await sim.sessions[-1].wait_closed()
    assert [(len(s.received("StartSession")), len(s.received("FinishConnection"))) for s in sim.sessions] == [
        (3, 1)
    ] * 2


async def test_s8_pooled_calls_reuse_a_socket_but_never_share_one_at_once(sim):
    async with aclosing(seed(sim).pooled()) as adapter:
        for _ in range(3):
            calls = await asyncio.gather(run(adapter, whole("a")), run(adapter, whole("b")))
            assert list(map(sound, calls)) == [VOICE] * 2
        assert [session.closed for session in sim.sessions] == [False] * 2
    await eventually(lambda: all(session.closed for session in sim.sessions))


async def test_pooled_calls_reuse_an_http_connection(sim):
    async with aclosing(seed(sim, transport="http").pooled()) as adapter:
        await run(adapter, whole("a"))
        [connection] = sim._posting
        assert sound(await run(adapter, whole("b"))) == VOICE and sim._posting == {connection}
    await eventually(lambda: not sim._posting)


@pytest.mark.parametrize("fault", ["dropped", "timed out", "silent", "refuses", "drops when asked"])
async def test_a_stale_socket_is_replaced_and_nothing_is_lost_or_said_twice(sim, fault, monkeypatch):
    monkeypatch.setattr(pool, "STALE_S", 0.05 if fault == "silent" else 60)

    async def spoil():
        [session] = sim.sessions
        if fault == "silent":
            session.stall()
        elif fault in ("refuses", "drops when asked"):
            sim.fail_next(Failure.SEND_TIMEOUT, "session" if fault == "refuses" else "drop")
        else:
            session.drop() if fault == "dropped" else sim.clock.advance(sim.idle + 1)
            await session.wait_closed()

    chunks = await run(seed(sim), whole("a"), spoil, whole("b"))
    assert (sound(chunks), len(sim.sessions)) == (VOICE * 2, 2) and not any(c.error for c in chunks)
    await eventually(lambda: all(session.closed for session in sim.sessions))


async def test_only_a_kept_socket_gets_a_second_try_and_only_before_its_text(sim):
    async with aclosing(seed(sim).pooled()) as adapter:
        await run(adapter, whole("a"))
        for _ in range(2):
            sim.fail_next(Failure.BUSY)
        with pytest.raises(ProviderError, match="busy"):
            await run(adapter, whole("b"))
        await run(adapter, whole("c"))
        output = adapter.transform(given(text("One is here. T"), forever))
        assert (await anext(output)).bos and (await anext(output)).part
        sim.sessions[-1].drop()
        with pytest.raises(ProviderError, match="lost the provider"):
            [chunk async for chunk in output]
    assert len(sim.sessions) == 3


@pytest.mark.parametrize("how", ["interrupted", "closed"])
async def test_s12_a_socket_whose_speech_was_cut_is_not_kept(sim, how):
    cut = [Chunk("in", "model", eos=True, error=INTERRUPTED)] * (how == "interrupted")
    async with aclosing(seed(sim).pooled()) as adapter:
        async with aclosing(adapter.transform(given(text("One is here. T"), *cut, forever))) as output:
            await anext(output), await anext(output)
        await sim.sessions[0].wait_closed()
        assert sound(await run(adapter, whole("b"))) == VOICE


@pytest.mark.parametrize("idle_s", [0, 0.02])
async def test_an_idle_socket_is_given_up(sim, idle_s):
    async with aclosing(seed(sim, idle_s=idle_s).pooled()) as adapter:
        await run(adapter, whole("a"))
        await sim.sessions[0].wait_closed()
        assert sim.sessions[0].received("FinishConnection")
