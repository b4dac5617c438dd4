import sys

import pytest

from benches.soak.rig import open_rig
from benches.soak.run import churn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="process metrics come from /proc")


async def test_f23_two_thousand_calls_a_third_of_them_reset_leave_nothing_behind():
    async with open_rig(healthy_calls=0) as rig:
        verdicts = await churn(rig)
        assert (await rig.metrics())["talkover_calls_started_total"] >= 2000
    assert [verdict.what for verdict in verdicts if not verdict.holds] == []
