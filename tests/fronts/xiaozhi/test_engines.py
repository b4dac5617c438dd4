"""One connection through all three modes, on each remote engine but Duplex, which `test_call.py` has."""

import pytest

from talkover.testing import (
    AsrSimulator,
    AstSimulator,
    DialogueSimulator,
    OpenAISimulator,
    Reply,
    Timing,
    TtsSimulator,
    Turn,
)
from tests.engines.doubao.speech import base_url
from tests.engines.openai.server import says, scripted
from tests.fronts.xiaozhi.test_call import ask, fields, said, stops

HELLO = Turn("Hello.", Reply("Hi there.", seconds=0.14))
SIMULATORS = {
    "doubao-dialogue": DialogueSimulator,
    "doubao-translate": AstSimulator,
    "openai-realtime": OpenAISimulator,
}


async def settings_for(engine, stack):
    enter, quick = stack.enter_async_context, Timing.quick()
    if engine in SIMULATORS:
        return {"engine_url": (await enter(SIMULATORS[engine](lambda _: HELLO, timing=quick))).url}
    asr = await enter(AsrSimulator(lambda _: HELLO))
    tts = await enter(TtsSimulator(lambda _: Reply(seconds=0.14), timing=quick))
    chat = await enter(scripted(*[says("Hi there.")] * 8))
    return {"cascade": {"base_url": base_url(asr), "tts_base_url": base_url(tts), "llm_url": chat.url}}


@pytest.mark.parametrize("engine", [*SIMULATORS, "doubao-cascade"])
async def test_every_mode_gets_its_whole_answer(stack, serve, dial, word, monkeypatch, engine):
    monkeypatch.setenv("DOUBAO_API_KEY", "test-key")
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    device = await dial(await serve(engine=engine, **await settings_for(engine, stack)))
    for number, mode in enumerate(["manual", "realtime", "auto"], 1):
        device.listen(mode)
        await ask(device, mode, bytes(3840) + word)
        await stops(device, number)
    assert (fields(device, "stt", "text"), said(device)) == (["Hello."] * 3, ["Hi there."] * 3)
    assert (len(device.packets), device.dropped, device.early_stops, device.count("alert")) == (9, 0, 0, 0)
