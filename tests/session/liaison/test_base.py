"""Seeded runs of speech, cancels, pushes and hang-ups in any order, against what must always hold."""

import asyncio
import random
from collections import Counter

import pytest

from talkover.client import End
from talkover.testing import Turn, tone
from tests.agents import Phone, delegating, push, short
from tests.calls import eventually, texts_of


@pytest.mark.parametrize("interaction", ["speech-shell", "frontend-agent"])
@pytest.mark.parametrize("mode", ["duplex", "manual"])
@pytest.mark.parametrize("seed", [1])
async def test_nothing_is_heard_twice_and_nothing_is_left_over(scene, interaction, mode, seed):
    rng = random.Random(f"{interaction} {mode} {seed}")

    async def agent(task):
        await asyncio.sleep(rng.choice([0, 0.05, 0.3]))
        task.messages()
        return f"R{task.id}."

    async def speak(turn):
        if mode == "duplex":
            return await s.model.hear(turn)
        turns.append(await s.phone.call.start_turn())
        await s.phone.call.send_audio(tone(0.1))
        return await s.phone.call.end_turn()

    def any_turn(_=None):
        return rng.choice([delegating("Work."), Turn("Hi.", short("Ho.")), Turn("", transcript="failed")])

    s = await scene(agent=agent, mode=mode, interaction_mode=interaction)
    s.sim.next_turn = any_turn
    phones, turns, desk = [s.phone], [], s.gateway.desk
    for step in range(25):
        match rng.choice(["speak", "speak", "speak", "push", "cancel", "redial"]):
            case "speak":
                await speak(any_turn())
            case "push":
                await push(s.gateway, s.phone.call.npcid, f"P{step}.")
            case "cancel" if mode == "manual":
                await s.phone.call.start_turn()
            case "redial" if step < 20:
                await s.phone.hang_up()
                turns.clear()
                s.phone = await Phone.place(s.stack, s.gateway, s.token, mode=mode)
                phones.append(s.phone)
                await eventually(lambda: desk._sessions)
                s.model = s.sim.sessions[-1]  # a new one, or the one that was kept
        await asyncio.sleep(rng.choice([0, 0.02, 0.2]))
    await push(s.gateway, s.phone.call.npcid, "Last.")
    await s.phone.hears("Last.")
    await eventually(lambda: not (desk._jobs or desk._given or desk._ledger))
    await eventually(lambda: sum(1 if busy else -1 for _, busy in s.phone.busy) == 0)
    await eventually(lambda: {end.task for end in s.phone.of(End)} >= set(turns))

    heard = Counter(word for phone in phones for text in texts_of(phone.events) for word in text.split())
    assert not [word for word, count in heard.items() if word[0] in "RP" and count > 1]
    assert mode == "duplex" or set(Counter(end.task for end in s.phone.of(End)).values()) == {1}
    assert not await s.gateway.store.tasks.claim([s.phone.call.npcid])
    await eventually(lambda: len(s.gateway.calls.switchboard.lines) == 1)
    assert not [failure for phone in phones for failure in phone.failures]
