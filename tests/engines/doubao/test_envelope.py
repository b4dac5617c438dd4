import gzip
import json
import random
from pathlib import Path

import pytest

from talkover.engines.doubao import envelope
from talkover.engines.doubao.envelope import Frame
from talkover.engines.doubao.errors import failure
from talkover.errors import ProviderError

VECTORS = json.loads((Path(__file__).parents[2] / "data" / "doubao-vectors.json").read_text())
FRAMES = [vector for vector in VECTORS["vectors"] if vector["framing"] == "envelope"]


@pytest.mark.parametrize("vector", FRAMES, ids=lambda vector: vector["name"])
def test_golden_frames_are_read_and_written(vector):
    want, frame = vector["decoded"], envelope.read(bytes.fromhex(vector["hex"]))
    assert (frame.kind, frame.last) == (want["message_type"], bool(want["flags"] & 2))
    assert (frame.event, frame.sequence) == (want.get("event"), want.get("sequence"))
    assert (frame.code, frame.id) == (
        want.get("error_code"),
        want.get("session_id", want.get("connect_id", "")),
    )
    if "payload_json" in want:
        assert frame.body() == want["payload_json"]
    else:
        assert frame.payload.hex() == want["payload_hex"]
    if vector["exact_encode"]:
        assert frame.encode().hex() == vector["hex"]


@pytest.mark.parametrize("vector", VECTORS["invalid"], ids=lambda vector: vector["name"])
def test_invalid_frames_are_refused(vector):
    with pytest.raises(ProviderError, match="bad frame"):
        envelope.read(bytes.fromhex(vector["hex"]))


def test_f19_an_error_frame_is_a_typed_error():
    text = "waiting next packet timeout".ljust(141, ".")
    message = bytes.fromhex("11f0100002aea59100000099") + f'{{"error":"{text}"}}'.encode()
    error = envelope.read(message).error("log-1")
    assert (error.code, error.log_id, error.retryable) == ("45000081", "log-1", True)
    assert text in error.message


def test_a_payload_that_inflates_past_the_limit_is_refused():
    frame = bytearray(Frame(envelope.SERVER_JSON, gzip.compress(bytes(11 << 20), 1)).encode())
    frame[2] |= 1
    with pytest.raises(ProviderError, match="10 MiB"):
        envelope.read(bytes(frame))


def test_a_damaged_frame_is_refused_or_keeps_its_meaning_when_written_again():
    chance, refused = random.Random(1), 0
    for _ in range(3000):
        message = bytearray.fromhex(chance.choice(FRAMES)["hex"])
        message[chance.randrange(min(len(message), 20))] = chance.randrange(256)
        try:
            frame = envelope.read(bytes(message))
        except ProviderError:
            refused += 1
        else:
            assert envelope.read(frame.encode()) == frame
    assert 500 < refused < 2500


@pytest.mark.parametrize(
    ("code", "message", "real_code", "retryable"),
    [
        (45000000, "speaker permission denied", "45000000", False),
        (45000000, "quota exceeded for types: concurrency", "45000000", True),
        (45000292, "quota exceeded for types: text_words_lifetime", "45000292", False),
        (45000003, "Abnormal silence audio", "45000003", True),
        (55000000, "resource ID is mismatched with speaker related resource", "55000000", False),
        (55000001, "ClientError:InvalidSpeaker", "55000001", False),
        (55000031, "server busy", "55000031", True),
        (None, "sami error: codes=52000042, desc=DialogAudioIdleTimeoutError", "52000042", True),
    ],
)
def test_the_text_overrides_the_code(code, message, real_code, retryable):
    error = failure(code, message, None)
    assert (error.code, error.retryable) == (real_code, retryable)
