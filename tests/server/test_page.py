"""The page, against a scripted gateway."""

import asyncio
import json
import re

import httpx
import pytest
from playwright.async_api import expect

from talkover import frames
from talkover.frames import FrameType
from talkover.testing import tone
from tests.server.browser import INSECURE_HOST, chromium, scripted_site, token

browser = pytest.mark.browser
site = pytest.fixture(scripted_site)


@pytest.fixture
async def page(site):
    async with chromium() as page:
        await page.goto(f"{site.url}/#token={token()}")
        yield page


async def start(page, site, mode="Duplex"):
    await page.get_by_text(mode, exact=True).click()
    await page.get_by_role("button", name="Start talking").click()
    device = await site.device()
    await device.accept()
    return device


async def test_the_page_is_locked_down_and_the_module_is_open_to_all(site):
    async with httpx.AsyncClient(base_url=site.url, trust_env=False) as http:
        page, module = await http.get("/"), await http.get("/talkover.js")
        assert (await http.get("/page/__init__.py")).status_code == 404
    policy = page.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'") and "unsafe" not in policy
    assert module.headers["Access-Control-Allow-Origin"] == "*"
    assert not re.search(r"^import ", module.text, re.M)


@browser
async def test_without_a_good_token_it_only_says_how_to_get_one(site):
    async with chromium() as page:
        for fragment, title in [
            ("", "needs a link"),
            (token(-1), "has expired"),
            ("junk", "no longer valid"),
        ]:
            await page.goto(f"{site.url}/#token={fragment}")
            await expect(page.get_by_role("heading", level=2)).to_contain_text(title)
            await expect(page.get_by_text("talkover serve")).to_be_visible()
            await expect(page.get_by_role("button")).to_have_text(["Devices", "中文"])
    assert site.calls == []


@browser
async def test_the_token_leaves_the_address_survives_a_reload_and_can_be_refused(page, site):
    assert await page.evaluate("location.href") == f"{site.url}/"
    await page.reload()
    await page.get_by_role("button", name="Start talking").click()
    device = await site.device()
    assert (await device.recv()).text.startswith("eyJ")
    await device.send(FrameType.STATUS, frames.ERROR + "unknown character")
    await expect(page.get_by_text("This link is no longer valid")).to_be_visible()


@browser
async def test_captions_are_text_and_the_busy_mark_counts_its_tasks(page, site):
    device = await start(page, site)
    markup = '<img src=x onerror="alert(1)">'
    await device.send(FrameType.STATUS, frames.PROMPT + markup)
    for status in (frames.DELEGATION_START + "a", frames.DELEGATION_START + "b", frames.DELEGATION_END + "a"):
        await device.send(FrameType.STATUS, status)
    for sentence in (markup, "你好。", "再见。"):
        await device.send(FrameType.TEXT, sentence)
    await expect(page.locator(".text")).to_have_text([markup, f"{markup} 你好。再见。"])
    await expect(page.get_by_text("Working on it")).to_be_visible()
    await device.send(FrameType.STATUS, frames.DELEGATION_END + "b")
    await expect(page.get_by_text("Working on it")).to_be_hidden()


@browser
async def test_a_dropped_call_is_explained_and_can_be_redialled(page, site):
    device = await start(page, site)
    await device.send(FrameType.STATUS, frames.DELEGATION_START + "a")
    await expect(page.locator("#busy")).to_be_visible()
    device.abort()
    await expect(page.get_by_role("alert")).to_contain_text("connection was lost")
    await expect(page.locator("#busy")).to_be_hidden()
    device = await start(page, site)
    await expect(page.get_by_role("alert")).to_be_empty()
    await device.send(FrameType.STATUS, frames.ERROR + "the provider is down")
    device.abort()
    await expect(page.get_by_role("button", name="Start talking")).to_be_visible()
    await expect(page.get_by_role("alert")).to_contain_text("the provider is down")


@browser
@pytest.mark.parametrize(("host", "why"), [("127.0.0.1", "microphone is blocked"), (INSECURE_HOST, "HTTPS")])
async def test_without_a_microphone_it_says_why_and_typing_still_works(site, host, why):
    async with chromium(allow=False) as page:
        await page.goto(f"http://{host}:{site.port}/#token={token()}")
        await page.get_by_role("button", name="Start talking").click()
        await expect(page.get_by_role("alert")).to_contain_text(why)
        assert site.calls == []
        await page.get_by_role("textbox").fill("Hello")
        await page.keyboard.press("Enter")
        device = await site.device()
        await device.accept()
        text, _ = await device.until(FrameType.END)
        await device.send(FrameType.AUDIO, tone(0.1), text.task)
        await device.send(FrameType.TEXT, "Hi.", text.task)
        await expect(page.locator(".text")).to_have_text(["Hello", "Hi."])
        await expect(page.locator(".stage")).to_have_text([re.compile("first audio"), re.compile("playback")])


@browser
async def test_typing_in_duplex_switches_the_mode(page, site):
    await (await start(page, site)).until(FrameType.AUDIO)
    await page.get_by_role("textbox").fill("Hello")
    await page.get_by_role("button", name="Send").click()
    device = await site.device()
    assert "mode:vad" in await device.accept()
    assert (await device.until(FrameType.TEXT))[-1].text == "Hello"
    await expect(page.get_by_role("radio", name="Turn by turn")).to_be_checked()
    await expect(page.get_by_role("textbox")).to_be_empty()


@browser
async def test_push_to_talk_by_keyboard_by_tap_and_by_holding(page, site):
    for key in ("Tab", "Tab", "Tab", "Tab", "ArrowLeft", "Shift+Tab", "Space"):
        await page.keyboard.press(key)
    device = await site.device()
    assert "mode:manual" in await device.accept()

    async def one_turn(finish):
        listen, audio = await device.until(FrameType.AUDIO)
        await finish()
        *_, last, end = audio, *await device.until(FrameType.END)
        assert json.loads(listen.text)["interrupt"]
        assert listen.task == audio.task == end.task and (audio.seq, end.seq) == (0, last.seq + 1)
        await expect(page.get_by_role("button", name="Press to speak")).to_be_visible()

    async def release():
        await asyncio.sleep(0.5)
        await page.mouse.up()

    await one_turn(lambda: page.keyboard.press("Enter"))
    await page.keyboard.press("Enter")
    await one_turn(lambda: page.click("#talk"))
    await page.mouse.down()
    await one_turn(release)
    await page.get_by_role("button", name="Hang up").click()
    assert (await device.rest())[-1].text == frames.DISCONNECT


@browser
async def test_it_speaks_chinese_and_fits_a_small_phone(site):
    async with chromium(locale="zh-CN", viewport={"width": 320, "height": 568}) as page:
        await page.goto(f"{site.url}/#token={token()}")
        await expect(page.get_by_role("button", name="开始对话")).to_be_visible()
        await page.get_by_role("button", name="English").click()
        device = await start(page, site, "Push to talk")
        await device.send(FrameType.STATUS, frames.DELEGATION_START + "a")
        await device.send(FrameType.STATUS, frames.PROMPT + "w" * 3000)
        await expect(page.locator(".text")).to_be_visible()
        assert await page.evaluate(
            "[document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
        ) == [320, 568]
