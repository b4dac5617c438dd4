"""A68: both modes against the real Duplex service. `test_services.py` says how to run it.

Each test also runs against the simulator, so that it is known to work before it costs anything.
"""

import asyncio
from dataclasses import replace

import pytest

from talkover.session.liaison.trigger import TRIGGER_WORDS
from talkover.testing import Timing, Turn, silence
from tests.agents import Phone, Puppet, delegating, from_the_block
from tests.calls import audio_of, eventually, new_token
from tests.live.test_services import ENVIRONMENT, needs
from tests.models import recording

PERSONA = "Speak English. You know no facts, so hand every question to realtime_delegation."
RESULT = "The answer is pineapple."


@pytest.fixture(params=["simulator", pytest.param("live", marks=needs("DUPLEX_API_KEY"))])
def ask(request, serve, serve_duplex, stack, monkeypatch):
    """Put a recorded question to a new gateway, and wait until its agent has it."""

    async def start(**settings):
        agent = Puppet()
        if request.param == "live":
            for name in filter(lambda name: name.startswith("DUPLEX_"), ENVIRONMENT):
                monkeypatch.setenv(name, ENVIRONMENT[name])
            gateway = await serve(engine="doubao-duplex", agent=agent.run, **settings)
        else:
            script = delegating("What is the capital of France?"), Turn(TRIGGER_WORDS, from_the_block)
            sim = {"timing": replace(Timing.quick(), end_of_turn=0.6)}
            gateway, _ = await serve_duplex(*script, sim=sim, agent=agent.run, **settings)
        token = await new_token(gateway, instructions=PERSONA)
        phone = await Phone.place(stack, gateway, token)
        await phone.call.send_audio(recording("capital") + silence(1), realtime=True)
        assert "capital" in (await agent.task()).input.lower()
        return agent, phone, lambda: Phone.place(stack, gateway, token)

    return start


async def test_a68_a_speech_shell_voices_the_agent_and_nothing_else(ask):
    agent, phone, _ = await ask()
    agent.finish(RESULT)
    await phone.hears(RESULT)
    assert phone.said == RESULT and any(audio_of(phone.events)) and not phone.failures


@pytest.mark.parametrize("delivery", ["speech_text", "trigger_audio"])
async def test_a68_a_delegated_result_reaches_a_caller_who_hung_up_and_came_back(ask, delivery):
    """With a trigger, this shows whether the model reads an updated question."""
    agent, phone, call_again = await ask(interaction_mode="frontend-agent", result_delivery=delivery)
    await asyncio.sleep(0.5)
    await phone.hang_up()
    phone = await call_again()
    await eventually(lambda: phone.busy)
    agent.finish(RESULT)
    await eventually(lambda: "pineapple" in phone.said.lower())
    assert any(audio_of(phone.events)) and not phone.prompts and not phone.failures
