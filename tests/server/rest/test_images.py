import asyncio
from base64 import b64encode, encodebytes
from contextlib import closing

import pytest

from talkover.server.rest import bodies
from talkover.server.rest.images import MAX_IMAGE_BYTES, MAX_UPLOAD_BYTES


def jpeg(size=300):
    """The markers of a JPEG, which are all that the gateway looks at."""
    return b"\xff\xd8\xff\xe0" + b"\xfe" * (size - 6) + b"\xff\xd9"


async def test_each_form_of_upload_reaches_the_call_and_can_be_fetched(gateway):
    npcid, token = await gateway.device()
    largest, padded = jpeg(MAX_IMAGE_BYTES), jpeg() + bytes(9)
    for picture, body in [
        (largest, {"data": {"npcid": npcid}, "files": {"file": ("a.jpg", largest)}}),
        (largest, {"json": {"npcid": npcid, "image": encodebytes(largest).decode()}}),
        (padded, {"json": {"image": "data:image/jpeg;base64," + b64encode(padded).decode()}}),
    ]:
        answer = (await gateway.stranger.post("/duplex/upload", headers=token, **body)).json()
        assert answer["status"] == "ok"
        assert answer["path"].startswith(str(gateway.stranger.base_url)) and answer["path"].endswith(".jpg")
        assert gateway.events.pop() == ("image", npcid, picture)
        fetched = await gateway.stranger.get(answer["path"], headers=token)
        assert (fetched.content, fetched.headers["content-type"]) == (picture, "image/jpeg")


async def test_a_picture_is_for_its_character_and_the_operator_until_deletion(gateway):
    (npcid, token), (other, other_token) = await gateway.device(), await gateway.device()
    upload = {"url": "/duplex/upload", "data": {"npcid": npcid}, "files": {"file": jpeg()}}
    path = (await gateway.operator.post(**upload)).json()["path"]
    assert (await gateway.operator.get(path)).content == jpeg()
    assert (await gateway.stranger.get(path)).status_code == 401
    assert (await gateway.stranger.get(path, headers=other_token)).status_code == 403
    assert (await gateway.stranger.get(path.replace(npcid, other), headers=other_token)).status_code == 404
    assert (await gateway.stranger.post(**upload, headers=other_token)).status_code == 403

    await gateway.operator.post("/v2/npc", json={"action": "delete_npc", "npcid": npcid})
    assert (await gateway.operator.get(path)).status_code == 404
    assert (await gateway.stranger.post(**upload, headers=token)).status_code == 401


@pytest.mark.parametrize("options", [{"public_url": "https://voice.example/talk/"}])
async def test_public_url_names_the_picture(gateway):
    npcid, token = await gateway.device()
    answer = await gateway.stranger.post("/duplex/upload", headers=token, files={"file": jpeg()})
    assert answer.json()["path"].startswith(f"https://voice.example/talk/duplex/images/{npcid}/")


async def test_bad_input_fails_with_http_200(gateway):
    npcid, _ = await gateway.device()
    mine = {"npcid": npcid}
    for body, cause in [
        ({"json": mine}, "send a JPEG"),
        ({"json": mine | {"image": "abcde"}}, "not valid base64"),
        ({"content": b"{"}, "not valid JSON"),
        ({"files": {"file": jpeg()}}, "npcid is needed"),
        ({"data": {"npcid": "nobody"}, "files": {"file": jpeg()}}, "unknown character"),
        ({"data": mine, "files": {"file": b"\x89PNG\r\n"}}, "not a JPEG"),
        ({"data": mine, "files": {"file": jpeg()[:-2]}}, "cut short"),
        ({"data": mine, "files": {"file": jpeg(MAX_IMAGE_BYTES + 1)}}, "picture is larger"),
        ({"data": mine, "files": {"file": jpeg(MAX_UPLOAD_BYTES)}}, "body is larger"),
    ]:
        answer = await gateway.operator.post("/duplex/upload", **body)
        assert (answer.status_code, answer.json()["status"]) == (200, "fail")
        assert cause in answer.json()["message"]
    assert gateway.events == []
    assert await gateway.store.images.newest(npcid) is None


async def answer_to_unfinished(gateway, headers, body=b""):
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.operator.base_url.port)
    with closing(writer):
        writer.write(f"POST /duplex/upload HTTP/1.1\r\nHost: test\r\n{headers}\r\n\r\n".encode() + body)
        return await reader.readuntil(b"}")


async def test_refusals_do_not_wait_for_the_body(gateway, monkeypatch):
    key, size = f"api_key: {gateway.keys.api_key}\r\n", MAX_UPLOAD_BYTES + 1
    assert b"401" in await answer_to_unfinished(gateway, "Content-Length: 100")
    assert b"larger than" in await answer_to_unfinished(gateway, f"{key}Content-Length: {size}")
    chunk = b"%x\r\n" % size + bytes(size)
    assert b"larger than" in await answer_to_unfinished(gateway, f"{key}Transfer-Encoding: chunked", chunk)
    monkeypatch.setattr(bodies, "BODY_TIMEOUT_S", 0.01)
    assert b"in time" in await answer_to_unfinished(gateway, f"{key}Content-Length: 100")
