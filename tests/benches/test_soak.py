import asyncio
import sys
from contextlib import ExitStack

import pytest

from benches.soak.rig import open_rig
from benches.soak.run import churn
from tests.calls import level

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="process metrics come from /proc")


async def test_f23_two_thousand_calls_a_third_of_them_reset_leave_nothing_behind():
    async with open_rig(healthy_calls=0) as rig:
        verdicts = await churn(rig)
        assert (await rig.metrics())["talkover_calls_started_total"] >= 2000
    assert [verdict.what for verdict in verdicts if not verdict.holds] == []


async def test_the_memory_of_a_busy_spell_goes_back_to_the_system():
    async with open_rig(healthy_calls=0) as rig:
        idle = await rig.holdings()
        with ExitStack() as devices:
            for _ in range(50):
                await rig.dial(devices.enter_context(rig.device()), "busy")
            for session in rig.provider.sessions_of("busy"):
                await session.emit("response.output_audio.started", response_id="r")
                await session.send_audio(level(1000, 60), response_id="r")
            async with asyncio.timeout(60):
                while (await rig.holdings()).rss_mb < idle.rss_mb + 60:
                    await asyncio.sleep(0.1)
            # A call that stays keeps the heap from shrinking by itself.
            with rig.device() as latecomer:
                await rig.dial(latecomer)
                devices.close()
                async with asyncio.timeout(30):
                    while (await rig.holdings()).rss_mb > idle.rss_mb + 25:
                        await asyncio.sleep(0.1)
