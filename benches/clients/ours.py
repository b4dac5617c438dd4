"""Drives talkover's adapters through the same standard calls, on the same event loop as the other drivers."""

import os
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

import ours_realtime
import standard
from standard import expect

from talkover.engines.doubao.asr import StreamingAsr
from talkover.engines.doubao.client import Doubao
from talkover.engines.doubao.tts import IclTts, SeedTts, SeedTtsConfig
from talkover.stream import TEXT, Chunk, pcm_mime


async def microphone(packet_seconds: float) -> AsyncIterator[Chunk]:
    mime = pcm_mime(16_000)
    for due, pcm in standard.paced(standard.SPEECH, packet_seconds):
        await due
        yield Chunk("microphone", "user", None, pcm, mime)


async def script() -> AsyncIterator[Chunk]:
    for text in standard.TEXT:
        yield Chunk("script", "model", part=text, mime=TEXT)


def prepare(service: str, url: str) -> standard.Call:
    if service in ours_realtime.SERVICES:
        return ours_realtime.prepare(service, url)
    os.environ["DOUBAO_API_KEY"] = "anything"
    client = Doubao(base_url=f"http://{urlsplit(url).netloc}")
    recognizer = StreamingAsr(client)
    voices = {
        "tts": SeedTts(client, standard.VOICES["tts"]),
        "icl": IclTts(client, standard.VOICES["icl"]),
        "tts-http": SeedTts(client, standard.VOICES["tts"], SeedTtsConfig(transport="http")),
    }

    async def asr() -> float:
        heard = [chunk.part async for chunk in recognizer.transform(microphone(0.2)) if chunk.eos]
        expect(heard, [standard.HEARD])
        return standard.SPEECH_SECONDS

    async def tts() -> float:
        sizes = [len(chunk.part) async for chunk in voices[service].transform(script()) if chunk.part]
        expect(round(sum(sizes) / 2 / standard.TTS_RATE), standard.TEXT_SECONDS)
        return standard.TEXT_SECONDS

    return {"asr": asr, **dict.fromkeys(voices, tts)}[service]


if __name__ == "__main__":
    standard.drive(prepare)
