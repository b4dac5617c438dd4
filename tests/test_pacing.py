"""`Pacer` and `Ring`, as a Python program uses them."""

from random import Random

import numpy as np
import pytest

from talkover.audio import Ended, Pacer, Ring

RAMP = np.arange(1, 4001, dtype=np.int16)


def facts(ended):
    return ended.outcome, ended.sent, ended.received, ended.marks


@pytest.mark.parametrize("audio", [RAMP, RAMP.tobytes(), bytearray(RAMP), np.repeat(RAMP, 2)[::2]], ids=type)
def test_a_segment_comes_out_in_frames_with_its_marks_and_then_silence(audio):
    pacer = Pacer(10.0)
    assert pacer.poll(9.99) == []
    segment = pacer.open()
    pacer.push(segment, audio)
    pacer.mark(segment, "said")
    pacer.close(segment)
    *frames, mark, ended, quiet = [item for _ in range(4) for item in pacer.poll(pacer.deadline)]
    assert b"".join(frames) == RAMP.tobytes().ljust(3 * 3200, b"\0")
    assert (mark, facts(ended), quiet) == ("said", ("played", 4000, 4000, 1), bytes(3200))


def test_retiring_drops_the_rest_and_the_next_segment_plays():
    pacer = Pacer(0, frame_ms=20)
    old, new = pacer.open(), pacer.open()
    pacer.push(old, RAMP)
    pacer.mark(old, "never")
    assert pacer.poll(0) == [RAMP[:320].tobytes()]
    assert facts(pacer.retire(old)) == ("retired", 320, 4000, 0)
    assert pacer.retire(old) is None
    pacer.push(old, RAMP)
    pacer.push(new, -RAMP)
    assert pacer.poll(0.02) == [(-RAMP[:320]).tobytes()]


def test_f3_odd_pieces_join_and_a_leftover_byte_stays_out_of_the_next_reply():
    pacer, pcm = Pacer(0), RAMP[:3200].tobytes()
    for pieces in ([pcm[:4063], pcm[4063:5760], pcm[5760:5761], pcm[5761:], b"\x7f"], [pcm]):
        segment = pacer.open()
        for piece in pieces:
            pacer.push(segment, piece)
        pacer.close(segment)
    items = [item for _ in range(4) for item in pacer.poll(pacer.deadline)]
    assert b"".join(item for item in items if not isinstance(item, Ended)) == pcm * 2


def test_f5_late_timers_cause_no_drift():
    pacer, random = Pacer(5.0), Random(5)
    frames = sum(len(pacer.poll(pacer.deadline + random.uniform(0, 0.005))) for _ in range(6000))
    assert (frames, pacer.deadline) == (6000, pytest.approx(605, abs=1e-6))


def test_bad_arguments_are_named():
    for frame_ms in (19, 101):
        with pytest.raises(ValueError, match="frame_ms"):
            Pacer(0, frame_ms)
    with pytest.raises((TypeError, ValueError), match="int16"):
        Ring(100).push(np.zeros(4, np.float32))


@pytest.mark.parametrize("capacity", [0, 2, 101, 6400])
def test_a_ring_keeps_the_newest_whole_samples_and_counts_the_rest(capacity):
    ring, random, model, dropped = Ring(capacity), Random(capacity), b"", 0
    for _ in range(300):
        pcm = random.randbytes(2 * random.randrange(capacity + 2))
        ring.push(random.choice([pcm, np.frombuffer(pcm, np.int16)]))
        excess = max(0, len(model + pcm) - capacity // 2 * 2)
        model, dropped = (model + pcm)[excess:], dropped + excess
        assert (len(ring), ring.dropped) == (len(model), dropped)
        size = random.randrange(capacity + 2)
        assert ring.pop(size) == model[: size & ~1]
        model = model[size & ~1 :]
    assert ring.pop() == model


def test_a_ring_never_splits_a_sample_that_came_in_two_pieces():
    ring = Ring(8)
    for piece in (b"aAb", b"BcCdDe", b"EfF"):
        ring.push(piece)
    assert (ring.pop(), ring.dropped) == (b"cCdDeEfF", 4)
