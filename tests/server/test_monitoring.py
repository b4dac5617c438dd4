import json
import logging

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from talkover.client import Failure, connect
from talkover.server.logs import Formatter
from talkover.server.store import StoreError
from talkover.testing import Reply, Turn
from tests.calls import new_token, until


@pytest.fixture
async def http():
    async with httpx.AsyncClient(trust_env=False) as client:
        yield client


async def scrape(http, gateway):
    answer = await http.get(
        f"{gateway.url}/metrics", headers={"Authorization": f"Bearer {gateway.keys.api_key}"}
    )
    samples = (sample for family in text_string_to_metric_families(answer.text) for sample in family.samples)
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


async def test_health_and_readiness_need_no_key_and_metrics_do(serve_duplex, http, monkeypatch):
    gateway, _ = await serve_duplex()

    async def statuses():
        return [
            (await http.get(gateway.url + path)).status_code for path in ("/healthz", "/readyz", "/metrics")
        ]

    async def lost(_):
        raise StoreError("lost")

    assert await statuses() == [200, 200, 401]
    with monkeypatch.context() as patch:
        patch.setattr(gateway.store.characters, "get", lost)
        assert await statuses() == [200, 503, 401]
    await gateway.drain()
    assert await statuses() == [200, 503, 401]


async def test_metrics_and_logs_tell_of_a_turn_and_an_error(serve_duplex, http, speech, caplog):
    gateway, sim = await serve_duplex(Turn("Hello?", Reply("Hello.", seconds=0.3)))
    before = await scrape(http, gateway)
    async with connect(gateway.tcp_url, await new_token(gateway)) as call:
        await call.send_audio(speech)
        await until(call)
        session = await sim.session()
        await session.emit("response.done", response={"usage": {"input_tokens": 7}})
        await session.emit("error", error={"code": "45000000", "message": "forged\nERROR line"})
        await until(call, Failure)
        after = await scrape(http, gateway)

    def gain(*key):
        return after[key] - before.get(key, 0)

    assert after["talkover_calls",] == gain("talkover_calls_started_total") == 1
    assert gain("talkover_provider_errors_total", "45000000") == gain("talkover_replies_total", "played") == 1
    assert gain("talkover_provider_tokens_total", "input") >= 7
    assert gain("talkover_pacing_error_seconds_count") >= 3
    for stage in ("hearing", "thinking", "voicing"):
        assert gain("talkover_turn_stage_seconds_count", stage) == 1

    [record] = [record for record in caplog.records if record.levelno == logging.WARNING]
    entry, line = json.loads(Formatter(json=True).format(record)), Formatter(json=False).format(record)
    assert entry["log_id"] == session.log_id
    assert line.endswith(f"call_id={entry['call_id']} log_id={session.log_id}")
    assert "forged\\nERROR" in line


def test_a_trace_is_logged_whatever_its_exception_says():
    error = ValueError("half a pair \ud83d, and \x1b[2J")
    record = logging.makeLogRecord({"msg": "failed", "exc_info": (ValueError, error, None)})
    record.levelname = "ERROR"
    assert "half a pair ?" in json.loads(Formatter(json=True).format(record))["trace"]
    assert Formatter(json=False).format(record).endswith("failed\nValueError: half a pair ?, and \\x1b[2J")
