"""Drives talkover's speech-to-speech adapters through the standard call, fed as each one's peer is."""

import os
from collections.abc import AsyncIterator

import standard
from standard import expect

from talkover import speech
from talkover.speech import Chunk
from talkover.stream import pcm_mime

SERVICES = ("ast", "dialogue", "duplex", "openai", "source")


async def microphone() -> AsyncIterator[Chunk]:
    mime = pcm_mime(16_000)
    for due, pcm in standard.paced(standard.SPEECH, 0.02):
        await due
        yield Chunk("microphone", "user", None, pcm, mime)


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
        heard, text, size = [], "", 0
        async for chunk in adapter.transform(recording() if service == "ast" else microphone()):
            if isinstance(chunk.part, bytes):
                size += len(chunk.part)
            elif chunk.label == "assistant":
                text += chunk.part or ""
            elif chunk.eos:
                heard.append(chunk.part)
        expect((heard, text), ([standard.HEARD], standard.ANSWER))
        expect(int(size / 2 / adapter.rate), standard.ANSWER_SECONDS)
        return standard.SPEECH_SECONDS + standard.ANSWER_SECONDS

    return call


if __name__ == "__main__":
    standard.drive(prepare)
