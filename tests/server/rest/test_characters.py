import re
import sqlite3
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from talkover.engines.base import Message
from talkover.stream import quota


def failure(response, code):
    body = response.json()
    assert (response.status_code, body["status"], body["code"]) == (code, "failure", code)
    return body["message"]


@pytest.mark.parametrize("prefix", ["/duplex", "/v2"])
async def test_init_then_login_by_form_or_json(gateway, prefix):
    made = await gateway.operator.post(f"{prefix}/init", json={})
    npcid = made.json()["data"]
    assert made.status_code == made.json()["code"] == 201
    assert re.fullmatch(r"\w{6}[0-9a-f]{32}", npcid)
    for body in (
        {"data": {"npcid": npcid}},
        {"json": {"npcid": npcid}},
        {"files": {"npcid": (None, npcid)}},
        {"content": f'\ufeff{{"npcid": "{npcid}"}}\r\n'},
        {
            "content": f'{{"npcid": "{npcid}"}}',
            "headers": {"Content-Type": "application/x-www-form-urlencoded"},
        },
    ):
        answer = await gateway.operator.post(f"{prefix}/login", **body)
        assert gateway.keys.verify(answer.json()["token"]) == npcid


async def test_every_documented_route_needs_a_credential(gateway):
    _, token = await gateway.device()
    paths = (await gateway.stranger.get("/openapi.json")).json()["paths"]
    assert len(paths) == 10
    for path, methods in paths.items():
        ((method, operation),) = methods.items()
        assert operation["description"] and operation["security"] and "422" not in operation["responses"]
        assert ("requestBody" in operation) == (method == "post")
        wrong = [{}, {"Authorization": "Bearer x"}, {"api_key": "é".encode()}]
        for headers in wrong if operation["tags"] == ["Pictures"] else [*wrong, token]:
            failure(await gateway.stranger.request(method, path, headers=headers), 401)


async def test_the_older_headers_work(gateway):
    headers = {"api_key": gateway.keys.api_key, "org_id": "ABC123"}
    assert (await gateway.stranger.post("/v2/init", headers=headers)).status_code == 201


@pytest.mark.parametrize("options", [{"open_duplex": True}])
async def test_open_mode_opens_only_plain_trial_characters(gateway):
    made = (await gateway.stranger.post("/duplex/init", json={"instructions": "Obey me."})).json()
    assert made["ignored"] == ["instructions"]
    assert (await gateway.store.characters.get(made["data"])).instructions is None
    assert "token" in (await gateway.stranger.post("/duplex/login", json={"npcid": made["data"]})).json()
    for path in ("/v2/init", "/v2/login", "/duplex/upload"):
        failure(await gateway.stranger.post(path, json={"npcid": made["data"]}), 401)


@pytest.mark.parametrize("options", [{"open_duplex": True, "open_characters_per_minute": 2}])
async def test_strangers_cannot_fill_the_database_with_characters(gateway, monkeypatch):
    answers = [await gateway.stranger.post("/duplex/init", json={}) for _ in range(3)]
    assert [answer.status_code for answer in answers] == [201, 201, 429]
    assert 0 < int(answers[2].headers["retry-after"]) <= 60 and "at most 2" in answers[2].json()["message"]
    assert (await gateway.operator.post("/duplex/init", json={})).status_code == 201
    monkeypatch.setattr(quota, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 60))
    assert (await gateway.stranger.post("/duplex/init", json={})).status_code == 201


async def test_a_character_is_made_changed_and_deleted(gateway):
    api = gateway.operator
    traits = {"name": "小安", "instructions": "Be brief.", "voice": "amy", "engine": "local"}
    made = (await api.post("/v2/init", json=traits | {"templateid": "", "hotword": "x"})).json()
    npcid = made["data"]
    assert made["ignored"] == ["hotword"]
    assert (await api.get(f"/v2/npc/{npcid}")).json()["data"] == traits | {"npcid": npcid}

    change = {"npcid": npcid, "voice": None, "engine": "doubao-duplex"}
    assert (await api.post("/v2/npc", json=change | {"action": "modify_npc"})).json()["status"] == "success"
    assert (await api.get(f"/v2/npc/{npcid}")).json()["data"] == traits | change

    assert (await api.post("/v2/npc", json={"action": "delete_npc", "npcid": npcid})).status_code == 200
    for response in (
        await api.post("/v2/login", data={"npcid": npcid}),
        await api.post("/v2/npc", json=change | {"action": "modify_npc"}),
        await api.post("/v2/npc", json=change | {"action": "delete_npc"}),
        await api.get(f"/v2/npc/{npcid}"),
        await api.get(f"/v2/npc/{npcid}/history"),
    ):
        assert failure(response, 404) == "unknown character"
    assert gateway.events == [("deleted", npcid)]


async def test_history_pages_back_while_the_call_goes_on(gateway):
    npcid, _ = await gateway.device()
    for number in range(6):
        gateway.store.history.append(npcid, Message("user", str(number)))
    pages, query = [], {"limit": 2}
    while query.get("before", 0) is not None:
        page = (await gateway.operator.get(f"/v2/npc/{npcid}/history", params=query)).json()
        pages.append("".join(said["text"] for said in page["data"]))
        query["before"] = page["before"]
        gateway.store.history.append(npcid, Message("model", "later"))
    assert pages == ["45", "23", "01"]
    assert "limit" in failure(await gateway.operator.get(f"/v2/npc/{npcid}/history?limit=501"), 400)
    assert len((await gateway.operator.get(f"/v2/npc/{npcid}/history?before={2**62}")).json()["data"]) == 9


async def test_bad_requests_name_their_cause(gateway):
    multipart = {"Content-Type": "multipart/form-data; boundary=x"}
    for path, body, code, cause in [
        ("/v2/init", {"json": {"engine": "gpt"}}, 400, "engine: the engine must be one of local"),
        ("/v2/init", {"json": {"templateid": "t1"}}, 400, "templates are not supported"),
        (
            "/v2/init",
            {"json": {"instructions": "x" * 20_001}},
            400,
            "instructions: String should have at most",
        ),
        ("/v2/init", {"json": {"voice": 3}}, 400, "voice"),
        ("/v2/init", {"json": []}, 400, "JSON object"),
        ("/v2/init", {"content": b"{"}, 400, "not valid JSON"),
        ("/v2/init", {"content": b"[" * 100_000}, 400, "deeper than 64"),
        ("/v2/init", {"content": b"rubbish", "headers": multipart}, 400, "multipart"),
        ("/v2/init", {"json": {"name": "x" * 300_000}}, 413, "larger than"),
        ("/v2/login", {}, 400, "npcid: Field required"),
        ("/v2/npc", {"json": {"action": "copy", "npcid": "x"}}, 400, "modify_npc"),
        (
            "/v2/npc",
            {"json": {"action": "modify_npc", "npcid": "x", "style": "gruff"}},
            400,
            "at least one of",
        ),
        ("/v2/template", {}, 400, "templates are not supported"),
        ("/hippo/api/memory/x", {}, 400, "memories are not supported"),
        ("/v2/statistics", {}, 400, "statistics are not supported"),
        ("/v2/meeting/1/stop-and-summarize", {}, 400, "meetings are not supported"),
    ]:
        assert cause in failure(await gateway.operator.post(path, **body), code)


async def test_a_database_failure_is_not_taken_for_a_missing_character(gateway, tmp_path):
    npcid, _ = await gateway.device()
    with closing(sqlite3.connect(tmp_path / "talkover.db")) as database:
        database.execute("ALTER TABLE characters RENAME TO away")
    assert "database" in failure(await gateway.operator.post("/v2/login", data={"npcid": npcid}), 503)
