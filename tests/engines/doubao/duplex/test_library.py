from dataclasses import replace

from talkover.testing import Reply, Turn
from tests.library import QUICK, is_speech, utterance


async def test_s23_s25_barge_in_sends_cancel_response_and_no_marker_commits(begin):
    long = Turn("One.", Reply("Long.", seconds=60))
    call, sim = await begin("duplex", long, sim={"timing": replace(QUICK, speed=10)})
    call.send(*utterance())
    await call.until(is_speech)
    call.send(*utterance("b"))
    await sim.sessions[0].expect("response.cancel")
    assert not sim.sessions[0].received("input_audio_buffer.commit")
