import pytest


def body(npcid, text="Hello.", **more):
    return {"npcid": npcid, "type": "speak", "payload": {"text": text}} | more


@pytest.mark.parametrize("options", [{"tasks": {"max_pending_observations": 2}}])
async def test_pushes_are_committed_up_to_a_limit(gateway):
    npcid, _ = await gateway.device()
    answers = [await gateway.operator.post("/push/api/push", json=body(npcid, text)) for text in "abc"]
    assert [answer.status_code for answer in answers] == [200, 200, 429]
    assert [errand.text for errand in await gateway.store.tasks.claim([npcid])] == ["a", "b"]
    assert gateway.events == [("push", npcid)] * 2


@pytest.mark.parametrize(
    ("change", "status", "cause"),
    [
        ({"npcid": "nobody"}, 404, "unknown character"),
        ({"type": "dance"}, 400, "type"),
        ({"payload": {}}, 400, "text"),
        ({"text": " …… "}, 400, "no word"),
        ({"text": "a" * 4001}, 400, "4000"),
    ],
)
async def test_a_bad_push_is_refused_with_its_cause(gateway, change, status, cause):
    npcid, _ = await gateway.device()
    answer = await gateway.operator.post("/push/api/push", json=body(**{"npcid": npcid} | change))
    assert answer.status_code == status and cause in answer.json()["message"]
    assert not await gateway.store.tasks.owed([npcid])
