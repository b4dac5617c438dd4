import asyncio
import gc
import math
import random
from contextlib import aclosing

import pytest
import uvloop

from talkover.engines.doubao.asr import AsrConfig, StreamingAsr
from talkover.engines.doubao.tts import SeedTts, SeedTtsConfig
from talkover.stream import scope
from talkover.testing import AsrSimulator, Reply, Timing, TtsSimulator, Turn, tone
from tests.calls import eventually
from tests.engines.doubao.speech import audio, client, finals, run, sound, text

SPEAKER, VOICE = "zh_female_vv_uranus_bigtts", tone(0.4, 24_000)
OPTIONS = {"timing": Timing(speech_text=0, created=0.002, closed=0.002, speed=50), "strict": False}


@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop])
@pytest.mark.filterwarnings("error")
def test_s52_recognitions_and_syntheses_cancelled_at_random_moments_leave_nothing(new_loop, monkeypatch):
    monkeypatch.setenv("DOUBAO_API_KEY", "key")
    chance, unhandled = random.Random(7), []

    async def many(adapter, piece, result, wanted):
        for _ in range(12):
            call = asyncio.create_task(run(adapter, piece("a"), piece("b")))
            await asyncio.wait([call], timeout=chance.uniform(0, 0.1))
            call.cancel()
            await asyncio.wait([call])
            assert call.cancelled() or result(call.result()) == wanted
        assert result(await run(adapter, piece("a"), piece("b"))) == wanted

    async def main():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(lambda _, context: unhandled.append(context))
        async with (
            AsrSimulator(lambda _: Turn("Hi."), **OPTIONS) as asr,
            TtsSimulator(lambda _: Reply(audio=VOICE), **OPTIONS) as tts,
            aclosing(SeedTts(client(tts), SPEAKER).pooled()) as pooled,
        ):
            recognizer = StreamingAsr(client(asr), AsrConfig(speed=math.inf))
            voices = [pooled, pooled, SeedTts(client(tts), SPEAKER, SeedTtsConfig())]
            await asyncio.gather(
                many(recognizer, lambda route: audio(tone(0.3), route, eos=True), finals, ["Hi."] * 2),
                *(many(v, lambda route: text("Hi.", route, eos=True), sound, VOICE * 2) for v in voices),
            )
            await pooled.aclose()
            assert loop not in scope._switchboards
            await eventually(lambda: all(session.closed for session in asr.sessions + tts.sessions))
        await eventually(lambda: len(asyncio.all_tasks()) == 1)
        gc.collect()

    with asyncio.Runner(debug=True, loop_factory=new_loop) as runner:
        runner.run(main())
    assert not unhandled
