"""The smallest real models. Import the fixture into a test module, and mark its tests `models`."""

import asyncio
import wave
from functools import cache
from pathlib import Path

from talkover.engines.cascade.flow import only
from talkover.engines.local.config import LocalConfig
from talkover.stream import Chunk, pcm_mime

SMALL = LocalConfig(
    asr_model="openai/whisper-tiny", llm_model="HuggingFaceTB/SmolLM2-135M-Instruct", threads=1
)


def recording(name):
    """The 16 kHz PCM of `capital` or `interrupt`."""
    with wave.open(str(Path(__file__).parent / "data" / f"{name}.wav")) as wav:
        assert (wav.getframerate(), wav.getnchannels(), wav.getsampwidth()) == (16000, 1, 2)
        return wav.readframes(wav.getnframes())


@cache
def whisper():
    from talkover.engines.local.whisper import Whisper

    return Whisper(SMALL.asr_model, language="en", threads=1)


async def transcribe(pcm, rate=16000):
    """What Whisper hears in mono PCM16."""
    stage = await asyncio.to_thread(whisper)
    chunks = [
        chunk async for chunk in stage.transform(only(Chunk("a", "user", part=pcm, mime=pcm_mime(rate))))
    ]
    return chunks[-1].part
