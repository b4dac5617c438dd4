import asyncio
import random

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


async def test_pages_give_each_device_once_although_the_last_of_each_is_revoked(store):
    boots = [(f"00:00:00:00:00:{number // 2:02x}", f"secret {number}", *BOOT[2:]) for number in range(12)]
    random.Random(1).shuffle(boots)
    for number, boot in enumerate(boots):
        device = await store.devices.announce(*boot)
        if number % 3:
            await store.devices.admit(device.code)
    whole = await store.devices.all()
    assert len(whole) == 12 and whole == sorted(whole, key=lambda d: (d.code is None, d.mac, d.id))
    assert {device.mac for device in await store.devices.all(mac=":05")} == {"00:00:00:00:00:05"}
    assert await store.devices.all(mac="%") == await store.devices.all(mac="\0") == []
    assert await store.devices.all(4) == whole[:4]
    seen = []
    while page := await store.devices.all(3, seen[-1].place if seen else None):
        assert len(page) == 3
        seen += page
        await store.devices.revoke(page[-1].id)
    assert seen == whole
