"""Bootstrap, and who is let in."""

import asyncio
import logging
import re

import httpx
import pytest
from click.testing import CliRunner
from playwright.async_api import expect
from websockets.asyncio.client import connect

from talkover.cli import main
from talkover.errors import InputError, ProtocolError
from talkover.server.store import devices
from tests.calls import new_token
from tests.parrot import parrot
from tests.server.browser import chromium


@pytest.fixture
async def gateway(serve):
    return await serve(parrot())


@pytest.fixture
async def http(gateway):
    async with httpx.AsyncClient(base_url=gateway.url, trust_env=False) as http:
        yield http


def bearer(credential):
    return {"Authorization": f"Bearer {credential}"}


async def refused(device):
    await device.hang_up()
    with pytest.raises(ProtocolError, match="invalid token"):
        await device.connect()


@pytest.mark.parametrize(
    ("host", "public_url", "url"),
    [
        ("toy.example:9000", None, "ws://toy.example:9000/xiaozhi/v1/"),
        ("toy.example", None, "ws://toy.example:80/xiaozhi/v1/"),
        ("toy.example:9000", "https://voice.example/toys", "wss://voice.example:443/toys/xiaozhi/v1/"),
    ],
)
async def test_f24_the_reply_names_the_address_that_was_used(serve, unbox, host, public_url, url):
    gateway = await serve(parrot(), public_url=public_url)
    headers = (await unbox(gateway)).headers | {"Host": host}
    async with httpx.AsyncClient(base_url=gateway.url, trust_env=False) as http:
        for response in (
            await http.post("/xiaozhi/ota/", headers=headers),
            await http.get("/xiaozhi/ota", headers=headers),
        ):
            assert response.json()["websocket"] == {"url": url, "token": "", "version": 1}


@pytest.mark.parametrize(("name", "value"), [("Device-Id", "x"), ("Client-Id", ""), ("Host", "[::1]:80")])
async def test_a_bad_header_is_named(gateway, http, unbox, name, value):
    response = await http.post("/xiaozhi/ota/", headers=(await unbox(gateway)).headers | {name: value})
    assert response.status_code == 400 and name in response.json()["message"]


async def test_no_service_until_it_is_admitted_nor_after_it_is_revoked(gateway, http, unbox, caplog):
    caplog.set_level(logging.DEBUG, "talkover")
    device, key = await unbox(gateway), bearer(gateway.keys.api_key)
    code = await device.boot()
    assert re.fullmatch(r"\d{6}", code) and await device.boot() == code
    await refused(device)
    assert (await http.post("/xiaozhi/ota/activate", headers=device.headers)).status_code == 202
    assert (await http.post("/v2/devices/admit", headers=key, json={"code": "12345"})).status_code == 404
    assert (await http.post("/v2/devices/admit", headers=key, json={"code": int(code)})).status_code == 200
    assert (await http.post("/xiaozhi/ota/activate", headers=device.headers)).status_code == 200
    assert await device.boot() is None
    await device.hang_up()
    await device.connect()
    [listed] = (await http.get("/v2/devices", headers=key)).json()["data"]
    await http.post("/v2/devices/revoke", headers=key, json={"device": listed["id"]})
    await device.until(lambda: device.state == "closed", 10)
    await refused(device)
    assert await gateway.store.characters.get(listed["npcid"])
    stored = b"".join(path.read_bytes() for path in gateway.settings.data_dir.glob("talkover.db*"))
    assert device.mac.encode() in stored
    for secret in (device.client_id, device.websocket["token"]):
        assert secret not in caplog.text and secret.encode() not in stored


async def test_a_mac_address_is_not_enough(gateway, dial, unbox):
    owner = await dial(gateway)
    stranger = await unbox(gateway, mac=owner.mac)
    assert await stranger.boot() and not stranger.websocket["token"]
    assert await owner.boot() is None


async def test_each_credential_opens_only_its_own_door(gateway, http, dial):
    device, grant = await dial(gateway), gateway.devices_link().partition("#grant=")[2]
    token, character = device.websocket["token"], await new_token(gateway)
    for credential, status in [(grant, 200), (token, 401), (character, 401), ("junk", 401)]:
        assert (await http.get("/v2/devices", headers=bearer(credential))).status_code == status
    assert (await http.post("/v2/init", headers=bearer(grant))).status_code == 401
    for credential in (grant, token):
        with pytest.raises(InputError):
            gateway.keys.verify(credential)
    for device.websocket["token"] in (grant, character):
        await refused(device)


async def test_a_token_outlasts_a_grant_and_dies_with_its_character(serve, dial):
    gateway = await serve(parrot(), token_lifetime_s=2)
    grant, device = gateway.devices_link().partition("#grant=")[2], await dial(gateway)
    await device.until(lambda: gateway.keys.unseal("grant", grant) is None)
    async with connect(
        f"{device.websocket['url']}?authorization=Bearer%20{device.websocket['token']}", proxy=None
    ) as browser:
        await browser.send('{"type":"hello"}')
        assert '"transport":"websocket"' in await browser.recv()
    await gateway.store.characters.delete(device.npcid)
    await refused(device)
    assert await device.boot()


async def test_waiting_devices_are_bounded_and_expire(gateway, unbox, monkeypatch):
    monkeypatch.setattr(devices, "MAX_WAITING", 2)
    with monkeypatch.context() as short:
        short.setattr(devices, "CODE_LIFETIME_S", 2)
        code = await (await unbox(gateway)).boot()
    await (await unbox(gateway)).boot()
    while len(await gateway.store.devices.all()) > 1:
        await asyncio.sleep(0.1)
    with pytest.raises(InputError, match="no device is waiting"):
        await gateway.store.devices.admit(code)
    await (await unbox(gateway)).boot()
    with pytest.raises(ProtocolError, match="429"):
        await (await unbox(gateway)).boot()


@pytest.mark.parametrize("crowd", ["192.0.2.1", "2001:db8::{}"])
async def test_one_address_cannot_keep_others_from_waiting(gateway, http, unbox, monkeypatch, crowd):
    async def boot(device, address):
        return await http.post("/xiaozhi/ota/", headers=device.headers | {"X-Forwarded-For": address})

    async def fill():
        return [(await boot(await unbox(gateway), crowd.format(n))).status_code for n in range(5)]

    monkeypatch.setattr(devices, "MAX_WAITING", 4)
    assert await fill() == [200] * 4 + [429]
    device = await unbox(gateway)
    code = (await boot(device, "192.0.2.2")).json()["activation"]["code"]
    assert await fill() == [429] * 5 and len(await gateway.store.devices.all()) == 4
    assert (await gateway.store.devices.admit(code)).mac == device.mac


async def test_revoking_a_device_spares_another_of_its_character(gateway, http, dial, unbox):
    first, second = await dial(gateway), await unbox(gateway)
    await gateway.store.devices.admit(await second.boot(), first.npcid)
    await second.boot()
    await second.connect()
    await http.post("/v2/devices/revoke", headers=bearer(gateway.keys.api_key), json={"device": first.mac})
    await first.until(lambda: first.state == "closed")
    second.type("Still here.")
    await second.until(lambda: second.subtitles)


async def test_the_command_line_and_a_second_node_share_the_store(gateway, serve, unbox, monkeypatch):
    monkeypatch.setenv("TALKOVER_DATA_DIR", str(gateway.settings.data_dir))

    async def run(*words):
        return (await asyncio.to_thread(CliRunner().invoke, main, ["devices", *words])).output

    device, other = await unbox(gateway), await serve(parrot())
    code, npcid = await device.boot(), await gateway.store.characters.create()
    assert f"waiting: {code}" in await run()
    assert "unknown character" in await run("admit", code, "--character", "nobody")
    assert npcid in await run("admit", code, "--character", npcid)
    assert npcid in await run("list")
    await device.boot()
    device.websocket["url"] = f"ws://127.0.0.1:{other.port}/xiaozhi/v1/"
    await device.connect()
    assert "Revoked" in await run("revoke", device.mac.upper())
    await device.until(lambda: device.state == "closed", 10)
    assert "no device has" in await run("revoke", device.mac)


async def test_the_gateways_limits_apply(serve, dial, unbox):
    gateway = await serve(parrot(), max_calls_per_character=1)
    first = await dial(gateway)
    twin = await unbox(gateway, mac=first.mac, client_id=first.client_id)
    await twin.boot()
    with pytest.raises(ProtocolError, match="too many calls"):
        await twin.connect()


@pytest.mark.browser
async def test_the_page_admits_and_revokes_for_the_operator_alone(gateway, unbox):
    device = await unbox(gateway)
    code = await device.boot()
    async with chromium() as page:
        await page.goto(await gateway.page_link())
        await page.get_by_role("button", name="Devices").click()
        await page.get_by_label("API key").fill(await new_token(gateway))
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("not the API key")).to_be_visible()
        await page.get_by_label("API key").fill(gateway.keys.api_key)
        await page.keyboard.press("Enter")
        await expect(page.get_by_text(device.mac)).to_be_visible()
        for typed, answer in [("000000", "No device is waiting"), (code, "is admitted")]:
            await page.get_by_label("Activation code").fill(typed)
            await page.get_by_role("button", name="Admit").click()
            await expect(page.get_by_text(answer)).to_be_visible()
        assert await device.boot() is None

        await page.goto("about:blank")
        await page.goto(gateway.devices_link())
        await page.get_by_role("button", name="Revoke").click()
        await page.get_by_role("button", name="Really revoke?").click()
        await expect(page.get_by_role("listitem")).to_have_count(0)
        assert "grant" not in page.url and await device.boot()


@pytest.fixture
async def fleet(gateway):
    """The MAC addresses of 250 admitted devices, in order."""
    macs, npcid = (
        [number.to_bytes(6).hex(":") for number in range(250)],
        await gateway.store.characters.create(),
    )
    for mac in macs:
        device = await gateway.store.devices.announce(mac, "secret", "board", gateway.url, "192.0.2.1")
        await gateway.store.devices.admit(device.code, npcid)
    return macs


async def test_the_list_comes_whole_or_in_pages(gateway, http, fleet):
    async def listed(**query):
        return (await http.get("/v2/devices", headers=bearer(gateway.keys.api_key), params=query)).json()

    whole, first = await listed(), await listed(limit=125)
    last = await listed(limit=125, after=first["after"])
    assert [device["mac"] for device in whole["data"]] == fleet
    assert first["data"] + last["data"] == whole["data"] and whole["after"] is last["after"] is None
    assert (await listed(mac=fleet[-1].upper()))["data"] == whole["data"][-1:]
    for name, value in [("limit", 0), ("limit", 501), ("after", "nowhere"), ("after", "waiting-a-b-c")]:
        failure = await listed(**{name: value})
        assert failure["code"] == 400 and name in failure["message"]


@pytest.mark.browser
async def test_the_page_shows_the_start_of_a_long_list_and_finds_the_rest(gateway, fleet):
    async with chromium() as page:
        await page.goto(gateway.devices_link())
        await expect(page.get_by_text("There are more")).to_be_visible()
        await expect(page.get_by_role("listitem")).to_have_count(200)
        await page.get_by_label("Find a MAC address").fill(fleet[-1][-5:])
        await expect(page.get_by_role("listitem")).to_contain_text([fleet[-1]])
        await expect(page.get_by_text("There are more")).to_be_hidden()
