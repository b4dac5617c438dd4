"""Tools for the tests of the ASR and TTS adapters."""

import asyncio
from urllib.parse import urlsplit

from talkover.engines.doubao.client import Doubao
from talkover.stream import TEXT, Chunk, pcm_mime


def base_url(sim):
    return f"http://{urlsplit(sim.url).netloc}"


def client(sim, **options):
    return Doubao(base_url=base_url(sim), **options)


def audio(part, route="in", mime=pcm_mime(16_000), **markers):  # noqa: B008
    return Chunk(route, "user", None, part, mime, **markers)


def text(part, route="in", **markers):
    return Chunk(route, "model", "assistant", part, TEXT, **markers)


async def given(*steps):
    """Yields the chunks, and awaits whatever else."""
    for step in steps:
        if isinstance(step, Chunk):
            yield step
        else:
            await step()


async def forever():
    await asyncio.Event().wait()


async def run(adapter, *steps):
    return [chunk async for chunk in adapter.transform(given(*steps))]


def finals(chunks):
    return [chunk.part for chunk in chunks if chunk.label == "transcript" and chunk.eos]


def sound(chunks):
    return b"".join(chunk.part for chunk in chunks if isinstance(chunk.part, bytes))
