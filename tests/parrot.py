"""A cascade whose model says back whatever it is asked, so that the device writes the script."""

import asyncio

from talkover.engines.cascade import Cascade, Stages
from talkover.stream import TEXT, Chunk, pcm_mime
from tests.calls import level

VOICE = 3000
"""The level of its audio."""
WORD_S = 0.1
HANG = "Hang"
"""A sentence with this word is never voiced, so its reply never ends."""


class Ears:
    def __init__(self, hears):
        self.hears = hears
        self.audio = bytearray()

    async def transform(self, source):
        async for chunk in source:
            self.audio += chunk.part or b""
        yield Chunk("t", "user", "transcript", self.hears, TEXT, eos=True)


class Echo:
    def __init__(self):
        self.briefs = []

    def briefed(self, brief):
        self.briefs.append(brief)
        return self

    async def transform(self, source):
        async for chunk in source:
            yield Chunk("m", "model", "assistant", chunk.part, TEXT)


class Drone:
    async def transform(self, source):
        async for chunk in source:
            if HANG in chunk.part:
                await asyncio.Event().wait()
            pcm = level(VOICE, WORD_S * len(chunk.part.split()))
            yield Chunk("v", "model", "assistant", pcm, pcm_mime(24_000))


def parrot(hears="Good day. Well met.", **stages):
    """Any speech is recognised as `hears`."""
    return Cascade(Stages(**{"recognizer": Ears(hears), "model": Echo(), "voice": Drone()} | stages))
