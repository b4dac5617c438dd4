import base64
import io
import json
from dataclasses import replace

import httpx
import pytest
import soundfile

from talkover.testing import Auth, Failure, Reply, TtsSimulator
from tests.testing.speech.client import FAST, audio_of, dial

VOICE = "zh_female_vv_uranus_bigtts"


def request(speaker=VOICE, format="pcm", **params):
    return {
        "req_params": {
            "speaker": speaker,
            "audio_params": {"format": format, "sample_rate": 16_000},
            **params,
        }
    }


async def post(client, sim, body, headers=None):
    headers = {"X-Api-Resource-Id": "seed-tts-2.0"} | (headers or {"X-Api-Key": "key"})
    response = await client.post(sim.http_url, json=body, headers=headers)
    return response.status_code, [json.loads(line) for line in response.text.splitlines()]


@pytest.mark.parametrize(("resource", "speaker"), [("seed-tts-2.0", VOICE), ("seed-icl-2.0", "S_mine")])
async def test_an_unfinished_sentence_waits_for_the_end_of_the_text(resource, speaker):
    async with TtsSimulator(lambda text: Reply(seconds=1), timing=FAST) as sim, dial(sim, resource) as client:
        await client.start(request(speaker))
        for text in ("Hel", "lo. Good", "bye"):
            await client.send("TaskRequest", {"req_params": {"text": text}})
        first = await client.until(351)
        assert sim.syntheses[0].sentences == ["Hello."]
        rest = await client.finish()
    assert sim.syntheses[0].sentences == ["Hello.", " Goodbye"]
    assert len(audio_of(first)) == len(audio_of(rest)) == 32_000


async def test_a_cancelled_connection_takes_another_session():
    async with (
        TtsSimulator(lambda text: Reply(seconds=600), timing=replace(FAST, speed=5)) as sim,
        dial(sim) as client,
    ):
        await client.start(request() | {"req_params": {"speaker": VOICE, "audio_params": {"format": "pcm"}}})
        await client.send("TaskRequest", {"req_params": {"text": "Long."}})
        await client.until(352)
        await client.send("CancelSession")
        await client.until(151)
        assert (await client.start(request())).event == 150


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (request("S_mine", text="Hi"), 55000000),
        (request("", text="Hi"), 45002000),
        (request(text="..."), 45002001),
        (request(text="a" * 3001), 40402003),
        (request(text="Hi", additions={"explicit_language": "en"}), 45000001),
    ],
)
async def test_http_refuses_under_status_200(body, code):
    async with TtsSimulator(strict=False) as sim, httpx.AsyncClient() as client:
        status, [line] = await post(client, sim, body)
    assert (status, line["code"], len(sim.faults)) == (200, code, 1)


async def test_http_serves_files_failures_and_refusals_on_one_connection(caplog):
    async with httpx.AsyncClient() as client, TtsSimulator(timing=FAST, auth=Auth(key="key")) as sim:
        for format in ("mp3", "ogg_opus"):
            _, lines = await post(client, sim, request(format=format, text="Ten chars."))
            file = b"".join(base64.b64decode(line["data"] or "") for line in lines)
            assert soundfile.info(io.BytesIO(file)).duration == pytest.approx(0.6, abs=0.1)
            assert lines[-1]["code"] == 20000000
        sim.fail_next(Failure.BUSY, "drop")
        old_console = {"X-Api-Access-Key": "key", "X-Api-App-Id": "1"}
        assert {line["code"] for line in (await post(client, sim, request(text="Hi"), old_console))[1]} == {0}
        status, [line] = await post(client, sim, request(text="Hi"), {"X-Api-Key": "wrong"})
        assert (status, line["header"]["code"]) == (401, 45000010)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]
