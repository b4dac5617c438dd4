import json
import random
from pathlib import Path

import numpy as np
import pytest

from talkover import frames
from talkover.errors import InputError
from talkover.frames import FrameParser, FrameType, encode_frame, encode_image

VECTORS = json.loads((Path(__file__).parent / "data/device-vectors.json").read_bytes())
TASK = b"a1b2c3d4"


def vectors(group):
    return pytest.mark.parametrize("vector", VECTORS[group], ids=lambda vector: vector["name"])


def fields(vector):
    text = vector.get("payload_text")
    payload = bytes.fromhex(vector["payload_hex"]) if text is None else text.encode()
    return vector["type"], vector["task_id"].encode(), vector["seq"], payload


@vectors("frames")
def test_golden_frames_both_ways(vector):
    wire = bytes.fromhex(vector["hex"])
    codec = "opus" if vector["name"].startswith("opus") else "pcm"
    assert encode_frame(*fields(vector), codec) == wire
    assert FrameParser(vector["direction"], codec).feed(wire) == [fields(vector)]


@vectors("streams")
def test_golden_streams(vector):
    parser = FrameParser("up", vector["codec"])
    parsed = [frame for chunk in vector["chunks_hex"] for frame in parser.feed(bytes.fromhex(chunk))]
    assert parsed == [fields(frame) for frame in vector["expect"]]


@vectors("repairs")
def test_golden_repairs(vector):
    kind = {"json": FrameType.MCP, "text": FrameType.TEXT}.get(vector["kind"], FrameType.AUDIO)
    codec = "opus" if vector["kind"] == "opus" else "pcm"
    assert (
        encode_frame(kind, TASK, 0, bytes.fromhex(vector["in_hex"]), codec)[20:-5].hex() == vector["out_hex"]
    )


def test_status_strings_are_the_golden_ones():
    golden = {vector["name"]: vector.get("payload_text") for vector in VECTORS["frames"]}
    ours = {
        "auth_ok": frames.authenticated("ORG0010123456789abcdef0123456789abcdef", "duplex"),
        "ping": frames.PING,
        "pong": frames.PONG,
        "disconnect": frames.DISCONNECT,
        "disconnect_ack": frames.DISCONNECTING,
        "speak_refused": frames.SPEAK_REFUSED,
        "listen_ignored": frames.LISTEN_IGNORED,
        "prompt": frames.PROMPT + "几点了",
    }
    assert ours.items() <= golden.items()


def test_text_cannot_forge_a_frame():
    forged = "hi##END" + encode_frame(FrameType.MCP, TASK, 0, "{}").decode()
    parser = FrameParser("down")
    assert len(parser.feed(encode_frame(FrameType.TEXT, TASK, 0, forged))) == 1
    [(_, _, _, payload)] = parser.feed(encode_frame(FrameType.MCP, TASK, 0, json.dumps({"text": forged})))
    assert json.loads(payload) == {"text": forged}
    assert parser.discarded == 0


def test_any_buffer_is_accepted_and_seq_wraps():
    wire = encode_frame(FrameType.AUDIO, "duplex00", 70_001, np.array([1, -2], np.int16))
    for data in (wire, bytearray(wire), memoryview(wire)):
        assert FrameParser().feed(data) == [(2, b"duplex00", 1, b"\x01\x00\xfe\xff")]


def test_image_frames_carry_the_jpeg_unchanged():
    jpeg = b"\xff\xd8" + random.Random(1).randbytes(3000) + b"##END##START" + bytes(900) + b"\xff\xd9"
    parsed = FrameParser().feed(b"".join(encode_image("img00001", jpeg + b"camera trailer")))
    assert [frame[:3] for frame in parsed] == [(FrameType.IMAGE, b"img00001", seq) for seq in range(4)]
    assert b"".join(frame[3] for frame in parsed) == jpeg


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: encode_frame(FrameType.TEXT, "short", 0), "8 bytes; got 5"),
        (lambda: encode_frame(FrameType.AUDIO, TASK, 0, b"", "mp3"), "mp3"),
        (lambda: FrameParser("sideways"), "sideways"),
        (
            lambda: FrameParser(max_payload=4).feed(encode_frame(FrameType.TEXT, TASK, 0, "hello")),
            "too large",
        ),
        (lambda: encode_image(TASK, b"\x89PNG"), "not a JPEG"),
        (lambda: encode_image(TASK, b"\xff\xd8abc"), "cut short"),
        (lambda: encode_image(TASK, b"\xff\xd8" + bytes(2 << 20) + b"\xff\xd9"), "2 MiB"),
    ],
)
def test_bad_input_names_the_cause(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()
