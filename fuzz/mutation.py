"""Seeded mutation of bytes and of JSON."""

from collections.abc import Iterator
from random import Random
from typing import Any, TypeVar

import orjson

_T = TypeVar("_T")
_SPLICES = [*":;=\"'*\\%\0.[)。²٣İ😀 ", "##", "*=", "\r\n", "```", "](", "1e999", "9" * 5000]
_ODD = [None, True, 0, -1, 1.5, 1e308, 2**63, "", "#", "\0", "x" * 300, [], [[]], [None], {}, {"": {}}]


def mutate(random: Random, seeds: list[bytes]) -> bytes:
    data = bytearray(random.choice(seeds))
    for _ in range(random.choice([0, 1, 1, 2, 4, 8])):
        at = random.randint(0, len(data))
        other = random.choice(seeds)
        start = random.randint(0, len(other))
        piece = random.choice(
            [b"", random.randbytes(1), random.choice(_SPLICES).encode(), other[start : start + 12]]
        )
        data[at : at + random.choice([0, 0, 1, 4])] = piece
    return bytes(data)


def mutate_value(random: Random, seeds: list[Any]) -> Any:
    """A seed with a few of its parts removed, or replaced by odd values or by parts of any seed."""
    root = [orjson.loads(orjson.dumps(random.choice(seeds)))]
    for _ in range(random.choice([0, 1, 1, 2, 4])):
        holder, key = random.choice(_places(root))
        donor, place = random.choice(_places(seeds))
        if holder is not root and random.random() < 0.2:
            del holder[key]
        else:
            holder[key] = orjson.loads(orjson.dumps(random.choice([donor[place], random.choice(_ODD)])))
    return root[0]


def mutate_json(random: Random, seeds: list[Any]) -> bytes:
    text = orjson.dumps(mutate_value(random, seeds))
    return mutate(random, [text]) if random.random() < 0.1 else text


def story(random: Random, seeds: list[_T], length: int) -> Iterator[_T]:
    """The seeds in their order with some jumps, since the deeper states need the steps before them."""
    at = 0
    for _ in range(length):
        yield seeds[at % len(seeds)]
        at = at + 1 if random.random() < 0.8 else random.randrange(len(seeds))


def _places(value: Any) -> list[tuple[Any, Any]]:
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    return [place for key in keys for place in [(value, key), *_places(value[key])]]
