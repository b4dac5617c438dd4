import asyncio
import math
import sys
from contextlib import closing

import pytest

from benches.soak.device import Device
from talkover.frames import FrameType
from talkover.testing import Limits
from tests.calls import new_token


@pytest.mark.skipif(
    sys.platform != "linux", reason="elsewhere the deadline starts when our own buffer is full"
)
async def test_f22_devices_that_stop_reading_or_vanish_are_closed_and_the_rest_see_no_gap(
    serve_duplex, stack
):
    gateway, _ = await serve_duplex(sim={"automatic": False, "limits": Limits(gap=math.inf)})
    token = await new_token(gateway)
    # Opus silence is a few bytes a frame: minutes of it would fit in our kernel's send buffer.
    stuck = [Device("pcm"), Device("opus", small_buffer=True), Device("opus")]
    readers = [Device() for _ in range(17)]
    for device in stuck + readers:
        await stack.enter_context(closing(device)).call(gateway.tcp_port, token)
    stuck[-1].vanish()

    async def numbers(device):
        seen = []
        while gateway.calls.live > len(readers):
            kind, _, seq, _ = await device.next_frame()
            seen += [seq] * (kind == FrameType.AUDIO)
        await device.ping()
        return seen

    for seen in await asyncio.wait_for(asyncio.gather(*map(numbers, readers)), 22):
        assert len(seen) > 50
        assert seen == list(range(seen[0], seen[0] + len(seen)))
