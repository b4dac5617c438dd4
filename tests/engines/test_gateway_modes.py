"""Each remote engine but Duplex behind the gateway: in vad mode, and with an agent in either mode."""

import pytest

from talkover import testing
from talkover.client import Prompt
from talkover.errors import ConfigError
from talkover.testing import Reply, Turn, silence
from tests.agents import QUICK, delegating
from tests.calls import level, seconds_at, texts_of, until, until_true
from tests.engines.doubao.speech import base_url
from tests.engines.openai.server import says, scripted

HELLO = Turn("Hello.", Reply("Hi there.", audio=level(3000, 0.3)))
SIMULATORS = {
    "doubao-dialogue": testing.DialogueSimulator,
    "doubao-translate": testing.AstSimulator,
    "openai-realtime": testing.OpenAISimulator,
}
ENGINES = [*SIMULATORS, "doubao-cascade"]


@pytest.fixture
def gateway(stack, serve, monkeypatch):
    monkeypatch.setenv("DOUBAO_API_KEY", "test-key")
    monkeypatch.setenv("OPENAI_API_KEY", "test-key")
    enter, quick = stack.enter_async_context, testing.Timing.quick()

    async def start(engine, turn=HELLO, **settings):
        if engine in SIMULATORS:
            sim = await enter(SIMULATORS[engine](lambda _: turn, timing=quick))
            return await serve(engine=engine, engine_url=sim.url, **settings)
        asr = await enter(testing.AsrSimulator(lambda _: turn))
        tts = await enter(testing.TtsSimulator(lambda _: Reply(audio=turn.reply.audio), timing=quick))
        chat = await enter(scripted(*[says(turn.reply.text)] * 8))
        table = {"base_url": base_url(asr), "tts_base_url": base_url(tts), "llm_url": chat.url}
        return await serve(engine=engine, cascade=table, **settings)

    return start


async def echo(task):
    return f"You said {task.input}"


async def speak(call, mode, speech):
    await call.send_audio(silence(0.2) + speech + silence(0 if mode == "manual" else 1.2))
    if mode == "manual":
        await call.end_turn()


@pytest.mark.parametrize("engine", ENGINES)
async def test_vad_turns_are_heard_and_answered(gateway, place, speech, engine):
    call = await place(await gateway(engine), mode="vad")
    for _ in range(2):
        await speak(call, "vad", speech)
        events = await until(call)
        assert (texts_of(events, Prompt), texts_of(events)) == (["Hello."], ["Hi there."])
        assert seconds_at(events, 3000) == pytest.approx(0.3, abs=0.03)


@pytest.mark.parametrize("mode", ["manual", "vad", "duplex"])
@pytest.mark.parametrize("engine", ["openai-realtime", "doubao-cascade"])
async def test_a_speech_shell_says_the_agents_words_and_not_the_models(gateway, place, speech, engine, mode):
    call = await place(await gateway(engine, agent=echo), mode=mode)
    await speak(call, mode, speech)
    assert texts_of(await until_true(call, texts_of)) == ["You said Hello."]


@pytest.mark.parametrize("mode", ["manual", "vad", "duplex"])
async def test_openai_delegates_to_an_agent_and_speaks_its_result(gateway, place, speech, mode):
    turn = delegating("Book a table.", then="On it.")
    served = await gateway(
        "openai-realtime", turn, agent=echo, interaction_mode="frontend-agent", tasks=QUICK
    )
    call = await place(served, mode=mode)
    await speak(call, mode, speech)
    events = await until_true(call, lambda events: len(texts_of(events)) == 2)
    assert texts_of(events) == ["On it.", "You said Book a table."]


@pytest.mark.parametrize("interaction_mode", ["speech-shell", "frontend-agent"])
@pytest.mark.parametrize("engine", ["doubao-dialogue", "doubao-translate"])
async def test_an_engine_that_cannot_serve_an_agent_is_refused(gateway, engine, interaction_mode):
    with pytest.raises(ConfigError, match=r"cannot be a speech shell|needs a model that calls tools"):
        await gateway(engine, agent=echo, interaction_mode=interaction_mode)
