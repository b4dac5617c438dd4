import numpy as np
import pytest

from talkover._core import Resampler
from talkover.engines.cascade import Detector
from talkover.stream import Chunk, pcm_mime
from tests.engines.cascade.fakes import SPEECH, silence


async def utterances(pcm, size, rate=16000):
    async def source():
        for at in range(0, len(pcm), size):
            yield Chunk("mic", "user", part=pcm[at : at + size], mime=pcm_mime(rate))

    routes = {}
    async for chunk in Detector().transform(source()):
        routes.setdefault(chunk.stream_id, []).append(chunk)
    assert all(route[0].bos and route[-1].eos for route in routes.values())
    return [b"".join(chunk.part or b"" for chunk in route) for route in routes.values()]


@pytest.mark.parametrize("size", [333, 640, 3200, 40_000, 10**7])
async def test_f8_every_sample_of_an_utterance_comes_once(size):
    clean = np.frombuffer(silence(2000) + SPEECH + silence(300) + SPEECH + silence(2000) + SPEECH, "<i2")
    # Faint noise makes every stretch of the stream unique.
    pcm = (clean * 0.9 + np.random.default_rng(0).integers(-3, 4, len(clean))).astype("<i2").tobytes()
    first, second = ((pcm.index(audio), len(audio)) for audio in await utterances(pcm, size))
    loud = 2 * np.flatnonzero(np.abs(clean) > 1000)
    gap = np.diff(loud).argmax()
    assert len(silence(300)) < loud[0] - first[0] < len(silence(700))
    assert loud[gap] < sum(first) <= second[0] < loud[gap + 1]
    assert loud[-1] < sum(second)


async def test_other_rates_are_converted():
    (audio,) = await utterances(Resampler(16000, 48000).process(SPEECH), 4063, 48000)
    assert len(audio) == pytest.approx(len(SPEECH), rel=0.1)
