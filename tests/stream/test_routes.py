import random

import pytest

from talkover.stream import TEXT, Chunk
from talkover.stream.routes import is_speech, sort

PARTS = {"a": (b"..", "Audio/PCM"), "t": ("hi", TEXT), "-": (None, None)}


def chunk(word, route="r"):
    """`a`, `t` or `-` is audio, text or no part; `<` and `>` are the markers."""
    return Chunk(route, "user", None, *PARTS[word.strip("<>")], bos="<" in word, eos=">" in word)


async def sorted_out(chunks):
    async def source():
        for each in chunks:
            yield each

    pairs = [pair async for pair in sort(source(), is_speech)]
    return [c for c, own in pairs if own], [c for c, own in pairs if not own]


@pytest.mark.parametrize(
    ("given", "own", "passed"),
    [
        ("<- <a a - a> ->", "<a a - a>", ""),
        ("<- a ->", "a ->", ""),
        ("a", "a ->", ""),
        ("<a> <a>", "<a> <a>", ""),
        ("<- t - ->", "", "<- t - ->"),
        ("<- <t> ->", "", "<- <t> ->"),
        ("<- ->", "", "<- ->"),
        ("<-", "", "<-"),
        ("<- a t> a ->", "a a ->", "<- t> ->"),
        ("<- a> t ->", "a>", "<- t ->"),
        ("<- t a> ->", "a>", "<- t ->"),
    ],
)
async def test_s3_s4_markers_go_to_whoever_has_the_route(given, own, passed):
    expected = tuple([chunk(word) for word in words.split()] for words in (own, passed))
    assert await sorted_out([chunk(word) for word in given.split()]) == expected


async def test_s4_foreign_routes_come_out_whole_among_others():
    rng = random.Random(4)
    for _ in range(200):
        routes = {}
        for name in "vwxyz":
            kind = "a" if name in "vw" else "t"
            words = [
                *rng.choice([[], ["<-"]]),
                *[kind] * rng.randint(1, 3),
                *rng.choice([[], [f"{kind}>"]]),
                "->",
            ]
            routes[name] = [chunk(word, name) for word in words]
        order = [name for name, chunks in routes.items() for _ in chunks]
        rng.shuffle(order)
        queues = {name: iter(chunks) for name, chunks in routes.items()}
        own, passed = await sorted_out([next(queues[name]) for name in order])
        assert sorted(passed, key=lambda c: c.stream_id) == routes["x"] + routes["y"] + routes["z"]
        assert sorted(c.stream_id for c in own if c.eos) == ["v", "w"]
