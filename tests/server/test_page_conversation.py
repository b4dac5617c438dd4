"""The page in Chromium, through a real gateway, to the local engine on real models."""

import asyncio
import base64
import re

import pytest
from playwright.async_api import expect

from talkover.testing import silence
from tests.models import SMALL, recording
from tests.server.browser import chromium, wav

pytestmark = [pytest.mark.browser, pytest.mark.models, pytest.mark.timeout(600)]

# A file cannot wait for its cue, so later utterances are mixed into the microphone when the test says.
MIXER = """
const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async (wish) => {
  const context = new AudioContext();
  const mix = context.createMediaStreamDestination();
  context.createMediaStreamSource(await ask(wish)).connect(mix);
  window.utter = async (file) => {
    const buffer = await context.decodeAudioData(Uint8Array.fromBase64(file).buffer);
    const node = new AudioBufferSourceNode(context, { buffer });
    node.connect(mix);
    node.start();
    await new Promise((resolve) => (node.onended = resolve));
  };
  return mix.stream;
};
"""
SPEAKING = "() => document.querySelector('#meter-speaker i').style.getPropertyValue('--level') > 0.2"


@pytest.fixture
async def gateway(serve):
    return await serve(local=SMALL.model_dump(exclude_unset=True))


@pytest.fixture
def utter(tmp_path):
    async def utter(page, name):
        file = wav(tmp_path / "utterance.wav", recording(name) + silence(0.2))
        await page.evaluate("file => utter(file)", base64.b64encode(file.read_bytes()).decode())

    return utter


async def start(page, gateway, mode):
    await page.add_init_script(MIXER)
    await page.goto(await gateway.page_link())
    await page.get_by_text(mode, exact=True).click()
    await page.get_by_role("button", name="Start talking").click()
    await expect(page.locator("#talk")).to_have_attribute("data-state", re.compile("live|recording"))


def latest(page, who):
    return page.locator(f"article.{who}").last


@pytest.fixture
def quiet_room(tmp_path):
    return wav(tmp_path / "room.wav", silence(1))


async def test_a_duplex_conversation_is_held_and_interrupted(gateway, utter, tmp_path):
    async with chromium(wav(tmp_path / "microphone.wav", silence(3) + recording("capital"))) as page:
        await start(page, gateway, "Duplex")
        await expect(latest(page, "user")).to_contain_text("capital of France")
        await expect(page.locator("article.assistant:not(.open)")).to_contain_text("Paris")
        await expect(page.locator(".stage")).to_have_count(3)
        await page.wait_for_function(f"() => !({SPEAKING})()")
        await utter(page, "capital")
        await page.wait_for_function(SPEAKING)
        await asyncio.sleep(0.3)  # history keeps an answer only if a word of it was heard
        await utter(page, "interrupt")
        await expect(latest(page, "user")).to_contain_text("moon", ignore_case=True)
        await expect(latest(page, "assistant")).to_contain_text("moon", ignore_case=True)
    history = await gateway.store.history.page(await gateway.store.characters.for_purpose("page"), 20)
    answers = [entry for entry in history if entry.role == "model"]
    assert [answer.interrupted for answer in answers[:2]] == [False, True]


async def test_turn_by_turn_takes_typing_and_speech_over_the_answer(gateway, utter, quiet_room):
    async with chromium(quiet_room) as page:
        await start(page, gateway, "Turn by turn")
        await page.get_by_role("textbox").fill("What is the capital of Italy?")
        await page.keyboard.press("Enter")
        await page.wait_for_function(SPEAKING)
        await utter(page, "capital")
        await expect(page.locator("article.assistant").first).to_contain_text(
            re.compile("interrupted.*Italy")
        )
        await expect(latest(page, "user")).to_contain_text("capital of France")
        await expect(latest(page, "assistant")).to_contain_text("Paris")


async def test_push_to_talk(gateway, utter, quiet_room):
    async with chromium(quiet_room) as page:
        await start(page, gateway, "Push to talk")
        await utter(page, "capital")
        await page.click("#talk")
        await expect(latest(page, "user")).to_contain_text("capital of France")
        await expect(page.locator("article.assistant:not(.open)")).to_contain_text("Paris")
