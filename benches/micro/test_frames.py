"""The frame parser from Python, beside the `bytes.find` parser of the Python peers."""

import random

import pytest

from benches.peers.common import AUDIO, pack, unpack
from talkover._core import FrameParser

FRAMES = 1024


def frame(size):
    return pack(AUDIO, 0, random.Random(0).randbytes(size))


@pytest.mark.parametrize("name", ["talkover", "find"])
@pytest.mark.parametrize("batch", [1, 32])
def test_parse(benchmark, batch, name):
    reads, feed = [frame(1920) * batch] * (FRAMES // batch), FrameParser().feed
    parse = {
        "talkover": lambda: [len(feed(data)) for data in reads],
        "find": lambda: [len(unpack(data)[0]) for data in reads],
    }[name]
    benchmark.extra_info["units"] = FRAMES
    assert sum(benchmark(parse)) == FRAMES


@pytest.mark.parametrize("size", [15_000, 240_000])
def test_trickle(benchmark, size):
    wire, feed = frame(size), FrameParser().feed
    pieces = [wire[at : at + 16] for at in range(0, len(wire), 16)]
    benchmark.extra_info["units"] = len(wire)
    assert sum(benchmark(lambda: [len(feed(piece)) for piece in pieces])) == 1
