"""How fast one process writes history and starts calls: `python -m benches.history DATABASE_URL`.

It leaves its rows behind, so give it a scratch database.
"""

import asyncio
import random
import sys
import time
from collections.abc import Iterator
from contextlib import aclosing, contextmanager

import uvloop
from pydantic import SecretStr

from talkover.engines.base import Message
from talkover.server.config import Settings
from talkover.server.store import Store

CHARACTERS = 10_000
ROUNDS = 10
"""In each, every character says one thing."""
SAID = Message("user", "What will the weather be like tomorrow morning, and should I take an umbrella?")


@contextmanager
def timed(what: str, count: int) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    print(f"{what}: {count / wall:,.0f} a second, {cpu / count * 1e6:.0f} µs of this process's CPU each")


async def main(url: str) -> None:
    async with aclosing(await Store.open(Settings(database_url=SecretStr(url)))) as store:
        npcids = await store.characters.create_many(CHARACTERS)
        with timed("history rows", CHARACTERS * ROUNDS):
            for _ in range(ROUNDS):
                for npcid in random.sample(npcids, CHARACTERS):
                    store.history.append(npcid, SAID)
                await store.history.flush()
        with timed(f"call loads, of {ROUNDS} messages", CHARACTERS):
            await asyncio.gather(*map(store.load_call, npcids))
        with timed("looks at the news", 200):
            for _ in range(200):
                await store.news.since(time.time())


if __name__ == "__main__":
    uvloop.run(main(sys.argv[1]))
