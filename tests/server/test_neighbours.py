"""Gateways that share a database and nothing else."""

import asyncio
from contextlib import aclosing

import httpx
import pytest

from talkover.errors import ConfigError
from talkover.server import neighbours
from talkover.server.characters import temporary_token
from talkover.server.doctor import examine
from talkover.server.store import StoreError
from tests.calls import eventually, new_token, so_far, to_the_close, until
from tests.parrot import Echo, parrot


class Looking(Echo):
    sees = True


@pytest.fixture
def node(serve, tmp_path, database_url, monkeypatch):
    monkeypatch.setattr(neighbours, "BEAT_S", 0.02)

    def start(name, model=None, **settings):
        engine = parrot(model=model or Echo())
        return serve(engine, data_dir=tmp_path / name, database_url=database_url, **settings)

    return start


async def test_nodes_agree_on_generated_secrets_and_keep_a_copy(node, tmp_path):
    nodes = await asyncio.gather(*map(node, "abc"))
    [keys] = {gateway.keys for gateway in nodes}
    assert {(tmp_path / name / "api-key").read_text().strip() for name in "abc"} == {keys.api_key}
    assert {(tmp_path / name / "api-key").stat().st_mode & 0o777 for name in "abc"} == {0o600}
    async with temporary_token(nodes[0].settings.model_copy(update={"data_dir": tmp_path / "d"})) as token:
        assert await nodes[1].store.characters.get(keys.verify(token))


async def test_a_secret_that_one_node_sets_is_not_stored_and_all_must_set_it(node, database_url, caplog):
    await node("a")
    setter = await node("b", api_key="hunter2")
    assert "set it on every node" in caplog.text
    assert await setter.store.secrets.agree("api_key", "other") is None
    with pytest.raises(ConfigError, match="TALKOVER_API_KEY"):
        await node("c")
    async with aclosing(examine(database_url=database_url, port=0, tcp_port=0)) as findings:
        found = await anext(each async for each in findings if each.topic == "database")
    assert found.verdict == "fail" and "TALKOVER_API_KEY" in found.fact


async def test_an_upload_reaches_a_call_elsewhere_but_never_replaces_a_newer_picture(node, place):
    here, there = await node("a", model := Looking()), await node("b")
    token = await new_token(there)
    npcid, call = there.keys.verify(token), await place(here, token, mode="manual")
    await call.send_text("Look.")
    await until(call)
    picture, items, since = model.briefs[-1].image, [], here.store.news.since
    await there.store.images.add(npcid, b"first")
    await eventually(lambda: picture() == b"first")

    async def held(at):
        await release.wait()
        items.append(found := await since(at))
        return found

    release, here.store.news.since = asyncio.Event(), held
    await there.store.images.add(npcid, b"second")
    await call.send_image(newest := b"\xff\xd8\xff third \xff\xd9")
    await eventually(lambda: picture() == newest)
    release.set()
    await eventually(lambda: len(items) > 1)
    assert len(items[0]) == 2 and picture() == newest


async def test_a_deletion_ends_only_its_calls_elsewhere_even_after_an_outage(node, place, monkeypatch):
    monkeypatch.setattr(neighbours, "OVERLAP_S", 0.05)
    here, there = await node("a"), await node("b")
    token = await new_token(there)
    doomed, other = await place(here, token), await place(here)
    failures, since = [], here.store.news.since

    async def away(at):
        failures.append(at)
        raise StoreError("away")

    here.store.news.since = away
    await eventually(lambda: failures)
    await there.store.characters.delete(there.keys.verify(token))
    failures.clear()
    await eventually(lambda: len(failures) > 5)
    here.store.news.since = since
    assert "unknown character" in str(await to_the_close(doomed))
    await so_far(other)
    await eventually(lambda: here.calls.live == 1)


async def test_a_node_hears_none_of_its_own_news_and_rests_without_calls(node, place):
    gateway = await node("a")
    await gateway.store.characters.delete(await gateway.store.characters.create())
    assert await gateway.store.news.since(0) == set()
    idle = asyncio.all_tasks()
    call = await place(gateway)
    await call.connection.close()
    await eventually(lambda: asyncio.all_tasks() <= idle)


@pytest.mark.parametrize(("trusted", "scheme"), [(None, "https"), ("127.0.0.0/8", "https"), ("::1", "http")])
async def test_forwarded_headers_count_only_from_a_trusted_proxy(serve, trusted, scheme):
    gateway = await serve(parrot(), trusted_proxies=trusted)
    headers = {"Authorization": f"Bearer {await new_token(gateway)}", "X-Forwarded-Proto": "https"}
    async with httpx.AsyncClient(base_url=gateway.url, trust_env=False, headers=headers) as http:
        answer = await http.post("/duplex/upload", files={"file": b"\xff\xd8\xff\xd9"})
    assert answer.json()["path"].startswith(f"{scheme}://127.0.0.1:{gateway.port}/")
