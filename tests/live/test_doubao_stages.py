"""The ASR and TTS adapters against the real service. These calls are billed."""

import os

import pytest

from talkover.errors import ProviderError
from talkover.speech import AsrConfig, Doubao, IclTts, SeedTts, SeedTtsConfig, StreamingAsr
from talkover.stream import pcm_mime
from tests.engines.doubao.speech import audio, finals, forever, given, run, sound, text
from tests.models import recording

pytestmark = pytest.mark.skipif(not os.environ.get("DOUBAO_API_KEY"), reason="live: needs DOUBAO_API_KEY")

ACCOUNT = Doubao(app_id=os.environ.get("DOUBAO_APP_ID"))
SPEAKER, CLONE = "zh_female_vv_uranus_bigtts", os.environ.get("DOUBAO_CLONED_SPEAKER")


async def heard(voice):
    speech = sound(await run(voice, text("今天天气"), text("很好。")))
    return "".join(finals(await run(StreamingAsr(ACCOUNT), audio(speech, mime=pcm_mime(24_000)))))


@pytest.mark.parametrize("variant", ["bigmodel_async", "bigmodel", "bigmodel_nostream"])
async def test_s53_asr_hears_a_recording(variant):
    chunks = await run(StreamingAsr(ACCOUNT, AsrConfig(variant=variant)), audio(recording("capital")))
    assert "capital" in " ".join(finals(chunks)).lower()


@pytest.mark.parametrize("transport", ["websocket", "http"])
async def test_s53_asr_understands_seed_tts(transport):
    assert "天气很好" in await heard(SeedTts(ACCOUNT, SPEAKER, SeedTtsConfig(transport=transport)))


@pytest.mark.skipif(not CLONE, reason="live: needs DOUBAO_CLONED_SPEAKER")
async def test_s53_asr_understands_icl_tts():
    assert "天气很好" in await heard(IclTts(ACCOUNT, CLONE))


async def test_s53_closing_in_mid_speech_leaves_the_adapter_usable():
    voice = SeedTts(ACCOUNT, SPEAKER)
    output = voice.transform(given(text("这是一个很长的句子。" * 5), forever))
    while not (await anext(output)).part:
        pass
    await output.aclose()
    assert "天气很好" in await heard(voice)


async def test_s53_an_unknown_voice_is_a_typed_error_with_a_log_id():
    with pytest.raises(ProviderError) as caught:
        await run(SeedTts(ACCOUNT, "no_such_uranus_bigtts"), text("你好。"))
    assert caught.value.code and caught.value.log_id
