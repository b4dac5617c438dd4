"""Drives talkover's speech-to-speech adapters through the standard call, fed as each one's peer is."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import aclosing

import standard
from standard import expect

from talkover import speech
from talkover.speech import Chunk
from talkover.stream import pcm_mime

SERVICES = ("ast", "dialogue", "duplex", "openai", "source")


async def microphone(spoken: asyncio.Event) -> AsyncIterator[Chunk]:
    mime = pcm_mime(16_000)
    for due, pcm in standard.paced(standard.SPEECH, 0.02):
        await due
        yield Chunk("microphone", "user", None, pcm, mime)
    spoken.set()


async def recording() -> AsyncIterator[Chunk]:
    """The peer for translation takes a file, and paces it itself. So does our adapter."""
    yield Chunk("recording", "user", part=standard.SPEECH, mime=pcm_mime(16_000))


async def source_alone() -> float:
    """What the benchmark itself costs a Dialogue or OpenAI call, on either side: no client runs."""
    for due, _ in standard.paced(standard.SPEECH, 0.02):
        await due
    return standard.SPEECH_SECONDS + standard.ANSWER_SECONDS


def prepare(service: str, url: str) -> standard.Call:
    if service == "source":
        return source_alone
    os.environ.update(dict.fromkeys(("DOUBAO_API_KEY", "DUPLEX_API_KEY", "OPENAI_API_KEY"), "anything"))
    client = speech.Doubao(base_url=url)
    adapter = {
        "ast": speech.Ast(client, speech.AstConfig(source_language="en", target_language="zh")),
        "dialogue": speech.Dialogue(client, speech.DialogueConfig(packet_ms=100)),  # as its peer sends
        "duplex": speech.Duplex(speech.DuplexConfig(endpoint=url)),
        "openai": speech.OpenAIRealtime(speech.OpenAIRealtimeConfig(endpoint=url)),
    }[service]

    async def call() -> float:
        heard, text, size, spoken = [], "", 0, asyncio.Event()
        source = recording() if service == "ast" else microphone(spoken)
        async with aclosing(adapter.transform(source)) as output:
            async for chunk in output:
                if isinstance(chunk.part, bytes):
                    size += len(chunk.part)
                elif chunk.label != "assistant":
                    heard += [chunk.part] * chunk.eos
                elif chunk.part is not None:
                    text += chunk.part
                elif chunk.eos and service == "openai":
                    # Hang up where the peer does. Left open, the call sends 1.5 s of silence as well.
                    await spoken.wait()
                    break
        expect((heard, text), ([standard.HEARD], standard.ANSWER))
        expect(int(size / 2 / adapter.rate), standard.ANSWER_SECONDS)
        return standard.SPEECH_SECONDS + standard.ANSWER_SECONDS

    return call


if __name__ == "__main__":
    standard.drive(prepare)
