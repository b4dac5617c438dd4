"""Each fault befalls calls of its own, and raises unless the gateway deals with it in time."""

import asyncio
import random
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from benches.soak.device import Device
from benches.soak.rig import Rig, until
from talkover.frames import FrameType
from talkover.server.sockets import WRITE_DEADLINE_S
from talkover.testing import Failure
from talkover.testing.duplex.session import DuplexSession

FILL_S = 15
"""Allowed for a device's own buffer to fill, before which nothing shows that it has stopped reading."""
STORM_CALLS = 200
MIN_SPREAD_S = 0.2
"""Of a storm's redials, whose waits are drawn from half a second or more."""
_AT_ONCE = 20
"""Calls that `churn` has open."""


def expect(condition: object, complaint: str) -> None:
    if not condition:
        raise AssertionError(complaint)


@asynccontextmanager
async def _call(rig: Rig, **options: object) -> AsyncIterator[tuple[Device, DuplexSession, str]]:
    voice = rig.new_voice()
    with rig.device(**options) as device:
        await rig.dial(device, voice)
        yield device, rig.provider.sessions_of(voice)[0], voice


async def churn(rig: Rig, calls: int) -> None:
    """F23: short calls, of which a third end in a reset."""
    numbers = iter(range(calls))

    async def caller() -> None:
        for number in numbers:
            with rig.device() as device:
                await rig.dial(device)
                await device.send(FrameType.AUDIO, bytes(1920))
                if number % 3 == 0:
                    device.reset()
                else:
                    await device.hang_up()

    await asyncio.gather(*(caller() for _ in range(_AT_ONCE)))


async def resets(rig: Rig) -> None:
    """Before AUTH, in mid-frame and in mid-reply."""
    with rig.device() as device:
        await device.connect(rig.target.port)
        await device.write(b"##START\x01")
        device.reset()
    async with _call(rig) as (device, session, _):
        await session.hear("Tell me a story.")
        await device.write(b"##START\x02")
        await asyncio.sleep(random.random())
        device.reset()
        await session.wait_closed()


async def half_open(rig: Rig) -> None:
    async with _call(rig, codec=random.choice(["pcm", "opus"])) as (device, session, _):
        device.vanish()
        await session.wait_closed(WRITE_DEADLINE_S + 3)


async def not_reading(rig: Rig) -> None:
    """F22. It goes on sending, so it is never idle. Opus silence takes minutes to fill a large buffer."""
    options = random.choice([{}, {"small_buffer": True}, {"small_buffer": True, "codec": "opus"}])
    async with _call(rig, **options) as (device, session, _), asyncio.timeout(FILL_S + WRITE_DEADLINE_S):
        while not session.closed:
            await device.send(FrameType.AUDIO, bytes(3200))
            await asyncio.sleep(0.1)


async def garbage(rig: Rig) -> None:
    """On both ports, and within a call, which must survive it."""
    async with _call(rig) as (device, _, _):
        await device.write(random.randbytes(4096))
        for kind in (FrameType.MCP, FrameType.STATUS, FrameType.IMAGE, FrameType.AUDIO):
            await device.send(kind, random.choice([random.randbytes(999), b"[" * 999]))
        await device.ping()
    for port in (rig.target.port, rig.http_port):
        with rig.device() as device:
            await device.connect(port)
            await device.write(random.randbytes(4096))
            await device.last_words()


async def unfinished_request(rig: Rig) -> None:
    with rig.device() as device:
        await device.connect(rig.http_port)
        await device.write(b"GET /healthz HTTP/1.1\r\nHost: ")
        expect(b" 408 " in await device.last_words(), "it was not told why")


async def provider_drops(rig: Rig) -> None:
    """One drop is cured by a redial. Three in a row end the call with a reason."""
    async with _call(rig) as (device, session, voice):
        for _ in range(2):
            session.drop()
            await session.wait_closed()
            await until(lambda: rig.provider.sessions_of(voice))
            await device.ping()
            [session] = rig.provider.sessions_of(voice)
        await session.fail(Failure.SERVER)
        expect(b"engine unavailable" in await device.last_words(), "the device was not told why")


async def provider_stalls(rig: Rig) -> None:
    """It falls silent in mid-reply and reads nothing. The device's reply must end all the same."""
    async with _call(rig) as (device, session, _):
        await session.emit("response.output_audio.started", response_id="r")
        await session.send_audio(b"\x10" * 24_000, response_id="r")
        session.block_reads()
        try:
            while (await device.next_frame())[0] != FrameType.END:
                pass
        finally:
            await session.resume()


async def error_storm(rig: Rig) -> None:
    async with _call(rig) as (device, session, _):
        for _ in range(100):
            await session.emit("error", error={"code": random.randrange(1 << 30), "message": "storm"})
            await session.send(random.choice(['{"type":', "[]", random.randbytes(99)]))
        await device.ping()


async def reconnect_storm(rig: Rig) -> None:
    """F20: sessions dropped together come back spread out, but for those whose devices have left."""
    staying, leaving = rig.new_voice(), rig.new_voice()
    async with AsyncExitStack() as stack:
        devices = [stack.enter_context(rig.device()) for _ in range(STORM_CALLS)]
        half = STORM_CALLS // 2
        for start in range(0, STORM_CALLS, _AT_ONCE):
            voice = staying if start < half else leaving
            await asyncio.gather(*(rig.dial(device, voice) for device in devices[start : start + _AT_ONCE]))
        dropped = rig.provider.sessions_of(staying) + rig.provider.sessions_of(leaving)
        for session in dropped:
            session.drop()
        for device in devices[half:]:
            device.close()

        def back() -> int:
            return len(set(rig.provider.sessions_of(staying)).difference(dropped))

        await until(back)
        first = time.monotonic()
        await until(lambda: back() == half)
        expect(time.monotonic() - first > MIN_SPREAD_S, "the redials came all at once")
        await asyncio.sleep(1)  # the longest first wait
        expect(not rig.provider.sessions_of(leaving), "sessions were dialled for devices that had left")
        await asyncio.gather(*(device.ping() for device in devices[:half]))


PAUSES_S = {
    resets: 0.1,
    half_open: 1,
    not_reading: 1,
    garbage: 0.5,
    unfinished_request: 1,
    provider_drops: 0.5,
    provider_stalls: 1,
    error_storm: 2,
    reconnect_storm: 60,
}
"""Each fault comes again this long after its last time."""
