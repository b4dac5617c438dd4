"""The browser client, imported from another origin as an app would."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from talkover import frames
from talkover.frames import FrameType, encode_frame
from talkover.testing import tone
from tests.server.browser import chromium, scripted_site

pytestmark = pytest.mark.browser

VECTORS = json.loads((Path(__file__).parents[1] / "data/device-vectors.json").read_text())
SETUP = """async (url) => {
  Object.assign(window, await import(url));
  window.show = (f) => [f.type, f.taskId, f.seq, f.payload.toHex()];
  window.read = (chunks) => {
    const reader = new FrameReader();
    return chunks.flatMap((chunk) => reader.push(Uint8Array.fromHex(chunk))).map(show);
  };
  window.events = [];
  window.dial = (options) => {
    window.call = new Call({ token: "T", ...options });
    for (const type of ["transcript", "reply", "replyend", "latency", "emoji", "error", "close"]) {
      call.addEventListener(type, ({ detail }) => events.push([type, detail.error?.code ?? detail]));
    }
    window.opened = call.connect().then(() => "open", (error) => error.code);
  };
}"""
site = pytest.fixture(scripted_site)


@pytest.fixture
async def page(site):
    async with chromium() as page:
        await page.goto(f"http://localhost:{site.port}/blank")
        await page.evaluate(SETUP, f"{site.url}/talkover.js")
        await page.click("button")
        yield page


async def dial(page, site, options):
    await page.evaluate(f"dial({options})")
    device = await site.device()
    device.auth = await device.accept()
    assert await page.evaluate("opened") == "open"
    return device


async def event(page, type):
    found = await page.wait_for_function("type => events.find(event => event[0] === type)", arg=type)
    return (await found.json_value())[1]


def fields(frame):
    payload = frame["payload_hex"] if "payload_hex" in frame else frame["payload_text"].encode().hex()
    return [frame["type"], frame["task_id"], frame["seq"], payload]


async def test_the_codec_passes_the_vectors(page):
    encode = "([type, id, seq, hex]) => encodeFrame(type, id, seq, Uint8Array.fromHex(hex)).toHex()"
    for frame in VECTORS["frames"]:
        assert await page.evaluate(encode, fields(frame)) == frame["hex"], frame["name"]
        if "opus" not in frame["name"]:
            assert await page.evaluate("read", [frame["hex"]]) == [fields(frame)], frame["name"]
    # The client speaks PCM alone, and no JPEG comes down to it.
    for stream in VECTORS["streams"]:
        if not stream["name"].startswith(("opus", "jpeg")):
            expected = list(map(fields, stream["expect"]))
            assert await page.evaluate("read", stream["chunks_hex"]) == expected, stream["name"]
    for repair in VECTORS["repairs"]:
        if repair["kind"] == "pcm":
            frame = await page.evaluate(encode, [FrameType.AUDIO.value, "duplex00", 0, repair["in_hex"]])
        elif type := {"json": 6, "text": 4}.get(repair["kind"]):
            text = bytes.fromhex(repair["in_hex"]).decode()
            frame = await page.evaluate(
                "([t, text]) => encodeFrame(t, 'duplex00', 0, text).toHex()", [type, text]
            )
        else:
            continue
        assert frame[40:-10] == repair["out_hex"], repair["name"]


async def test_the_reader_agrees_with_the_gateways_however_the_stream_is_cut(page):
    random = np.random.default_rng(4)
    parts = [b"##START\x02duplex000001", b"##START\x04duplex000002", b"##END", b"##END", b"#", b"ab", b"##ST"]
    parts.append(bytes(3000))
    for _ in range(200):
        stream = b"".join(parts[i] for i in random.integers(len(parts), size=30))
        cuts = [0, *sorted(random.integers(len(stream), size=20)), len(stream)]
        chunks = [stream[start:end] for start, end in pairwise(cuts)]
        parser = frames.FrameParser("down")
        expected = [[t, id.decode(), seq, data.hex()] for c in chunks for t, id, seq, data in parser.feed(c)]
        assert await page.evaluate("read", [chunk.hex() for chunk in chunks]) == expected


async def test_f1_the_resampler_is_flat_clean_and_blind_to_chunking(page):
    script = """([from, to, hertz, size]) => {
      const input = Float32Array.from({ length: from }, (_, i) => Math.sin(2 * Math.PI * hertz * i / from));
      const [resampler, output] = [new Resampler(from, to), []];
      for (let i = 0; i < from; i += size) output.push(...resampler.process(input.subarray(i, i + size)));
      return JSON.stringify(output);
    }"""

    async def resample(*args):
        return np.array(json.loads(await page.evaluate(script, args)))

    for rates in [(48_000, 16_000), (44_100, 16_000), (16_000, 44_100), (16_000, 48_000), (16_000, 16_000)]:
        output = await resample(*rates, 6000, 333)
        assert len(output) == rates[1]
        assert np.array_equal(output, await resample(*rates, 6000, 7))
        tail = output[len(output) // 2 :]
        spectrum = np.abs(np.fft.rfft(tail)) * 2 / len(tail)
        assert spectrum[3000] == pytest.approx(1, abs=0.01)
        assert np.delete(spectrum, 3000).max() < 10 ** (-70 / 20)
    assert np.abs(await resample(44_100, 16_000, 8200, 128))[100:].max() < 10 ** (-70 / 20)


async def test_playback_has_no_seams(page):
    worst = await page.evaluate("""async () => {
      const context = new OfflineAudioContext(1, 44100 * 2, 44100);
      const pcm = Int16Array.from({ length: 32000 }, (_, i) => 16000 * Math.sin(Math.PI * 440 * i / 8000));
      const player = new Player(context);
      for (let at = 0; at < pcm.length; at += 333) player.play(pcm.subarray(at, at + 333));
      const y = (await context.startRendering()).getChannelData(0).subarray(4410);
      // In a pure tone each sample follows from the two before it.
      const k = 2 * Math.cos(2 * Math.PI * 440 / 44100);
      const jumps = y.subarray(2).map((sample, i) => Math.abs(sample - k * y[i + 1] + y[i]));
      return [y, jumps].map((values) => values.reduce((a, b) => Math.max(a, b)));
    }""")
    assert worst[0] > 0.48 and worst[1] < 0.001


async def test_f5_a_burst_leaves_no_lasting_delay_and_costs_no_speech(page):
    backlogs = await page.evaluate("""async () => {
      const context = new OfflineAudioContext(1, 48000 * 3, 48000);
      const [player, backlogs] = [new Player(context), []];
      for (let i = 0; i < 10; i++) player.playLive(new Int16Array(1600).fill(1000));
      backlogs.push(player.backlog);
      for (let i = 1; i < 25; i++) {
        context.suspend(i / 10).then(() => {
          player.playLive(new Int16Array(1600));
          backlogs.push(player.backlog);
          context.resume();
        });
      }
      await context.startRendering();
      return backlogs;
    }""")
    assert backlogs[0] == pytest.approx(1.08, abs=0.01)
    assert all(0.1 < backlog < 0.2 for backlog in backlogs[11:])


async def test_tools_are_registered_and_called(page, site):
    tools = "{add: {description: 'Adds', parameters: {}, run: async ({a}) => `${a.toFixed()}##END`}}"
    device = await dial(
        page, site, f"{{mode: 'manual', microphone: false, params: {{lang: '中文'}}, tools: {tools}}}"
    )
    assert device.auth == "T##lang:中文##mode:manual##format:pcm##input_audio_format:pcm"
    services = json.loads((await device.recv()).text)["data"]["services"]
    assert services == {"add": {"description": "Adds", "parameters": {}}}
    results = []
    for method, params in [("add", {"a": 2}), ("add", {}), ("constructor", {})]:
        call = {"type": "call", "data": {"call_id": "c", "method": method, "params": params}}
        await device.send(FrameType.MCP, json.dumps(call), b"turn0001")
        results.append(json.loads((await device.recv()).text)["data"]["result"])
    assert results[0] == {"success": True, "data": "2##END"}
    assert not results[1]["success"] and results[2] == {"success": False, "error": "unknown tool constructor"}


async def test_a_new_request_cuts_off_the_reply_and_its_unheard_text(page, site):
    device = await dial(page, site, "{mode: 'manual', microphone: false}")
    await page.evaluate("call.speak('Long')")
    first = await device.recv()
    assert (first.type, first.text) == (FrameType.SPEAK, "Long")
    for type, payload in [
        (FrameType.TEXT, "Heard."),
        *[(FrameType.AUDIO, tone(5))] * 12,
        (FrameType.TEXT, "Not."),
    ]:
        await device.send(type, payload, first.task)
    await page.wait_for_function("call.levels.speaker > 0.1")
    await page.evaluate("call.sendText('Stop')")
    text, end = await device.until(FrameType.END)
    assert (text.type, text.text, text.seq, end.seq) == (FrameType.TEXT, "Stop", 0, 1)
    await device.send(FrameType.AUDIO, tone(5), first.task)
    await device.send(FrameType.END, b"", first.task)
    await device.send(FrameType.EMOJI, '{"emoji":"happy"}', text.task)
    await device.send(FrameType.END, b"", text.task)
    await page.wait_for_function("events.length === 5 && call.levels.speaker === 0")
    assert [event for event in await page.evaluate("events") if event[0] != "latency"] == [
        ["reply", {"text": "Heard."}],
        ["replyend", {"interrupted": True}],
        ["emoji", {"emoji": "happy"}],
        ["replyend", {"interrupted": False}],
    ]


async def test_duplex_streams_until_closed_and_frees_the_microphone(page, site):
    await page.evaluate("""() => {
      const ask = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
      navigator.mediaDevices.getUserMedia = async (wish) => (window.stream = await ask(wish));
    }""")
    device = await dial(page, site, "{}")
    audio = [await device.recv() for _ in range(10)]
    assert [(f.type, f.task, f.seq, len(f.payload)) for f in audio] == [
        (FrameType.AUDIO, b"duplex00", seq, 640) for seq in range(10)
    ]
    assert await page.evaluate("stream.getTracks()[0].getSettings().echoCancellation")
    with pytest.raises(Exception, match="needs manual or vad mode"):
        await page.evaluate("call.sendText('Hello')")
    await page.evaluate("call.close()")
    assert (await device.rest())[-1].text == frames.DISCONNECT
    assert await page.evaluate("[stream.active, events]") == [False, [["close", {"error": None}]]]
    assert await page.evaluate("dial({}), call.close(), opened") == "closed"
    await page.wait_for_function("!stream.active")
    assert len(site.calls) == 1


async def test_a_connection_that_goes_quiet_is_pinged_and_then_given_up(page, site):
    await page.clock.install()
    device = await dial(page, site, "{mode: 'manual', microphone: false}")
    await page.clock.run_for(10_000)
    assert (await device.recv()).text == frames.PING
    await page.clock.run_for(10_000)
    assert await event(page, "close") == "dropped"


async def test_each_failure_has_its_code(page, site):
    for error, code in [("invalid token", "token"), ("bad parameter lang", "gateway")]:
        await page.evaluate("dial({microphone: false})")
        await (await site.device()).send(FrameType.STATUS, frames.ERROR + error)
        assert await page.evaluate("opened") == code
    await page.evaluate("url => dial({microphone: false, url})", f"ws://127.0.0.1:{site.port}/nowhere")
    assert await page.evaluate("opened") == "unreachable"
    with pytest.raises(Exception, match="cannot contain #"):
        await page.evaluate("dial({params: {voiceid: 'a##mode:vad'}})")
    device = await dial(page, site, "{microphone: false}")
    await device.write(encode_frame(FrameType.TEXT, "duplex00", 0)[:20] + bytes(300_000))
    assert await event(page, "close") == "protocol"
