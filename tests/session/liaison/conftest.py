from dataclasses import dataclass
from typing import Any

import pytest

from talkover.server.gateway import Gateway
from tests.agents import QUICK, Phone, Puppet, delegating
from tests.calls import eventually, new_token


@dataclass
class Scene:
    """A call through the gateway to the simulator. `model` is its latest provider session."""

    stack: Any
    gateway: Gateway
    sim: Any
    agent: Puppet
    token: str
    phone: Phone = None
    model: Any = None

    async def dial(self, **options):
        self.phone = await Phone.place(self.stack, self.gateway, self.token, **options)
        self.model = await self.sim.session()
        return self

    async def come_back(self):
        """Call again, expecting no new provider session, and wait until the call has its task."""
        self.phone = await Phone.place(self.stack, self.gateway, self.token)
        await eventually(lambda: self.phone.busy)

    async def delegate(self, heard="Book a table."):
        """Have the model start a task and finish its small talk."""
        number = len(self.agent.tasks) + 1
        await self.model.hear(delegating(heard, then=f"On it {number}."))
        await self.phone.hears(f"On it {number}.")
        return await self.agent.task(number)


@pytest.fixture
def scene(stack, serve_duplex):
    async def start(*script, mode="duplex", tools=(), tasks=None, agent=None, **settings):
        puppet = Puppet()
        settings |= {"agent": agent or puppet.run, "tasks": QUICK | (tasks or {}), "frame_ms": 20}
        gateway, sim = await serve_duplex(*script, **settings)
        return await Scene(stack, gateway, sim, puppet, await new_token(gateway)).dial(mode=mode, tools=tools)

    return start


@pytest.fixture
def frontend(scene):
    return lambda *script, **options: scene(*script, interaction_mode="frontend-agent", **options)
