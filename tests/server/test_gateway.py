import numpy as np
import pytest

from talkover.client import Prompt, Text, connect
from talkover.testing import Reply, Turn
from tests.calls import audio_of, new_token, until


@pytest.mark.parametrize("mode", ["duplex", "manual", "vad"])
@pytest.mark.parametrize("codec", ["pcm", "opus"])
@pytest.mark.parametrize("transport", ["tcp_url", "ws_url"])
async def test_a_spoken_question_gets_a_spoken_answer(serve_duplex, speech, mode, codec, transport):
    gateway, _ = await serve_duplex(Turn("What time is it?", Reply("It is noon. Go and eat.", seconds=0.8)))
    url, token = getattr(gateway, transport), await new_token(gateway)
    async with connect(url, token, mode=mode, uplink=codec, downlink=codec) as call:
        await call.send_audio(speech)
        if mode == "manual":
            await call.end_turn()
        events = await until(call)

    said = [(type(event), event.text) for event in events if isinstance(event, Prompt | Text)]
    assert said == [(Prompt, "What time is it?"), (Text, "It is noon."), (Text, "Go and eat.")]
    samples = np.frombuffer(audio_of(events), np.int16)
    loud = np.flatnonzero(abs(samples) > 1000)
    assert (loud[-1] - loud[0]) / 16000 == pytest.approx(0.8, abs=0.11)
