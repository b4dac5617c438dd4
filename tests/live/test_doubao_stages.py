"""S53: the less usual paths of ASR and TTS, live. `test_services.py` says how to run it."""

import pytest

from talkover.errors import ProviderError
from talkover.speech import AsrConfig, SeedTts, StreamingAsr
from talkover.stream import pcm_mime
from tests.engines.doubao.speech import audio, finals, forever, given, run, sound, text
from tests.live.test_services import DOUBAO, needs
from tests.models import recording

pytestmark = needs("DOUBAO_API_KEY")

SPEAKER = "zh_female_vv_uranus_bigtts"


async def heard(voice):
    speech = sound(await run(voice, text("今天天气"), text("很好。")))
    return "".join(finals(await run(StreamingAsr(DOUBAO), audio(speech, mime=pcm_mime(24_000)))))


@pytest.mark.parametrize("variant", ["bigmodel", "bigmodel_nostream"])
async def test_s53_asr_hears_a_recording(variant):
    chunks = await run(StreamingAsr(DOUBAO, AsrConfig(variant=variant)), audio(recording("capital")))
    assert "capital" in " ".join(finals(chunks)).lower()


async def test_s53_closing_in_mid_speech_leaves_the_adapter_usable():
    voice = SeedTts(DOUBAO, SPEAKER)
    output = voice.transform(given(text("这是一个很长的句子。" * 5), forever))
    while not (await anext(output)).part:
        pass
    await output.aclose()
    assert "天气很好" in await heard(voice)


async def test_s53_an_unknown_voice_is_a_typed_error_with_a_log_id():
    with pytest.raises(ProviderError) as caught:
        await run(SeedTts(DOUBAO, "no_such_uranus_bigtts"), text("你好。"))
    assert caught.value.code and caught.value.log_id
