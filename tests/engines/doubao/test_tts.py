import json

import pytest

from talkover.engines.doubao.client import Doubao
from talkover.engines.doubao.tts import IclTts, IclTtsConfig, SeedTts, SeedTtsConfig
from talkover.errors import ConfigError, ProviderError
from talkover.stream import Chunk
from talkover.stream.media import AudioDecoder
from talkover.testing import Failure, Reply, SpeechQuirks, Timing, TtsSimulator, tone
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
