import asyncio

import pytest

from talkover.server import overload
from talkover.server.overload import Overload


class Host:
    def __init__(self):
        self.live, self.load = 0, 0.0
        self.overload = Overload(0.9, lambda: self.load, lambda: self.live)

    async def dial(self):
        admitted = await self.overload.admits()
        self.live += admitted
        return admitted

    async def dial_in_overload(self, count):
        self.load = 1.0
        calls = [asyncio.create_task(self.dial()) for _ in range(count)]
        await asyncio.sleep(0)
        return calls


@pytest.fixture
async def host(monkeypatch):
    monkeypatch.setattr(overload, "SETTLE_S", 0.3)
    host = Host()
    assert all([await host.dial() for _ in range(100)])
    return host


@pytest.mark.parametrize(("settled", "fitting"), [(0.0, 200), (0.3, 200), (0.5, 80), (0.95, 0)])
async def test_a_wave_of_calls_comes_in_as_far_as_the_settled_load_allows(host, settled, fitting):
    calls = await host.dial_in_overload(200)
    host.load = settled
    assert await asyncio.gather(*calls) == [True] * fitting + [False] * (200 - fitting)


async def test_lasting_overload_refuses_without_a_wait(host):
    assert await asyncio.gather(*await host.dial_in_overload(1)) == [False]
    await asyncio.sleep(0.01)
    [call] = await host.dial_in_overload(1)
    assert call.result() is False


async def test_a_caller_who_hangs_up_leaves_the_others_their_answer(host):
    first, second = await host.dial_in_overload(2)
    first.cancel()
    host.load = 0.5
    assert await second
