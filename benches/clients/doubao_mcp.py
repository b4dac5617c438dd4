"""Drives doubao-speech-mcp: ASR, TTS over both transports, and AST."""

import asyncio
import os
import tempfile
import wave
from collections import defaultdict
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import standard
from standard import TTS_RATE, VOICES, expect


def prepare(folder: Path, service: str, url: str) -> standard.Call:
    # The package reads its address on import, and its AST client has another.
    os.environ.update(VOLC_SPEECH_BASE_URL=f"http://{urlsplit(url).netloc}", VOLC_SPEECH_API_KEY="anything")
    from doubao_speech_mcp import interpretation, speech, streaming_asr, ws_products

    interpretation.ENDPOINT = url
    recording = folder / "speech.pcm"
    recording.write_bytes(standard.SPEECH)

    async def asr() -> float:
        request = {"request": {"show_utterances": True, "result_type": "full", "end_window_size": 800}}
        result = await streaming_asr.streaming_recognize(str(recording), request)
        expect((result["error"], result["text"]), (None, standard.HEARD))
        return standard.SPEECH_SECONDS

    async def tts() -> float:
        params = {"speaker": VOICES[service], "audio_params": {"format": "pcm", "sample_rate": TTS_RATE}}
        result = await ws_products.synthesize({"req_params": params}, folder, text_chunks=standard.TEXT)
        expect(result["error"], None)
        expect(os.stat(result["files"][0]).st_size, 2 * TTS_RATE * standard.TEXT_SECONDS)
        return standard.TEXT_SECONDS

    async def tts_http() -> float:
        options = defaultdict(lambda: None, voice=VOICES["tts"], sample_rate=TTS_RATE)
        text = "".join(standard.TEXT)
        audio, _, billed = await asyncio.to_thread(speech.synth_chunk, text, options, "seed-tts-2.0", "pcm")
        expect((len(audio), billed), (2 * TTS_RATE * standard.TEXT_SECONDS, len(text)))
        return standard.TEXT_SECONDS

    async def ast() -> float:
        result = await interpretation.interpret_audio(str(recording), "en", "zh", "s2s", out_dir=folder)
        texts = result["source_text"], result["translation_text"]
        expect((result["error"], *texts), (None, standard.HEARD, standard.ANSWER))
        with wave.open(result["files"][0]) as file:
            expect(file.getnframes(), 16_000 * standard.ANSWER_SECONDS)
        return standard.SPEECH_SECONDS + standard.ANSWER_SECONDS

    return {"asr": asr, "tts": tts, "icl": tts, "tts-http": tts_http, "ast": ast}[service]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        standard.drive(partial(prepare, Path(name)))
