import asyncio

from talkover.errors import InputError

BOOT = ("24:0a:c4:12:34:56", "a secret of this device", "board/1.0", "http://toy.example:80", "192.0.2.1")


async def test_two_nodes_admit_a_code_once_and_leave_no_stray_character(store, other, sql):
    code = (await store.devices.announce(*BOOT)).code
    assert (await other.devices.announce(*BOOT)).code == code
    tries = await asyncio.gather(store.devices.admit(code), other.devices.admit(code), return_exceptions=True)
    [device] = [result for result in tries if not isinstance(result, InputError)]
    assert await other.devices.get(device.id) == device
    assert await sql("SELECT npcid FROM characters") == [(device.npcid,)]
    assert await other.devices.revoke(BOOT[0]) == [device.id]
    assert await store.devices.all() == []
