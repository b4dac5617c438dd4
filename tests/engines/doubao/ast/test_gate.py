"""The edges of translation's push-to-talk gate."""

from talkover.engines.realtime import gate
from talkover.stream import INTERRUPTED
from talkover.testing import silence
from tests.engines.doubao.ast.test_ast import BYE, HELLO, SENTENCE, spoken
from tests.library import audio, bos, eos, errors, heard, said, utterance


async def test_s20_an_eos_with_an_error_discards_the_turn_and_its_id_can_be_used_again(begin):
    call, sim = await begin("ast-ptt", HELLO, BYE)
    call.send(bos(), audio(SENTENCE))
    await spoken(await sim.session())
    call.send(eos(error=INTERRUPTED), *utterance())
    chunks = await call.finish()
    assert (heard(chunks), said(chunks), errors(chunks)) == (["再见。"], "Goodbye.", [])


async def test_s21_input_and_history_audio_do_not_count_as_held_speech(begin, monkeypatch):
    monkeypatch.setattr(gate, "MAX_HELD_S", 1)
    call, sim = await begin("ast-ptt", HELLO, record_input=True)
    call.send(bos(), audio(SENTENCE + silence(2)))
    await spoken(await sim.session())
    call.send(eos())
    chunks = await call.finish()
    assert (said(chunks), errors(chunks)) == ("Hello.", [])
    assert sum(len(c.part) for c in chunks if c.label == "history.user_audio") > 64_000
