import pytest

from talkover.fronts.xiaozhi import call
from talkover.testing import XiaozhiDevice


@pytest.fixture(autouse=True)
def _short_waits(_own_settings, monkeypatch):
    """The model device runs on the real clock, so every wait here is paid for."""
    monkeypatch.setenv("TALKOVER_VAD_SILENCE_MS", "200")
    monkeypatch.setattr(call, "UNASKED_S", 0.5)


@pytest.fixture
def word(speech):
    """Six packets of a voice."""
    return speech[:11_520]


@pytest.fixture
def unbox(stack):
    """`device = await unbox(gateway, **options)`: one that has not booted."""
    return lambda gateway, **options: stack.enter_async_context(XiaozhiDevice(gateway.ota_url, **options))


@pytest.fixture
def dial(unbox):
    """`device = await dial(gateway, **options)`: admitted and connected, with its `npcid`."""

    async def start(gateway, **options):
        device = await unbox(gateway, **options)
        device.npcid = (await gateway.store.devices.admit(await device.boot())).npcid
        await device.boot()
        await device.connect()
        await device.until(lambda: device.mcp.listed)
        return device

    return start
