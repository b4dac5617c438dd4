import pytest

from talkover.testing import XiaozhiDevice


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
