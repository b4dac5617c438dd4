"""The standard call of each service, and what every driver does around it. Needs only the standard library.

A call that listens gets `SPEECH` at the pace of real time, hears `HEARD`, and answers `ANSWER` in
`ANSWER_SECONDS` of audio. A TTS call speaks `TEXT`. Audio seconds are those sent plus those received.
"""

import argparse
import array
import asyncio
import json
import math
import signal
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from urllib.parse import urlsplit

HEARD, ANSWER, ANSWER_SECONDS = "What time is it?", "It is just after noon.", 3
SPEECH_SECONDS = 4  # half sound and half silence, which is more than any service needs to end a turn
TEXT = [
    "The harbour opens at six, and the ferry is early. ",
    "Please have your tickets ready before you go down.",
]
TEXT_SECONDS = 6
VOICES = {"tts": "zh_female_vv_uranus_bigtts", "icl": "S_standard"}
TTS_RATE = 24_000
TIMEOUT = 60  # s for all the calls of a run

Call = Callable[[], Awaitable[float]]
"""Makes one call, checks its result and returns its audio seconds."""


def speech(rate: int) -> bytes:
    samples = range(rate * SPEECH_SECONDS // 2)
    sound = array.array(
        "h", (round(8000 * math.sin(2 * math.pi * 440 * at / rate)) for at in samples)
    ).tobytes()
    return sound + bytes(len(sound))


SPEECH = speech(16_000)


async def paced(pcm: bytes, seconds: float) -> AsyncIterator[bytes]:
    """The standard speech in packets of `seconds`, as a microphone would give them."""
    size, start = round(len(pcm) * seconds / SPEECH_SECONDS), time.monotonic()
    for index, at in enumerate(range(0, len(pcm), size)):
        await asyncio.sleep(start + index * seconds - time.monotonic())
        yield pcm[at : at + size]


def expect(got: object, wanted: object) -> None:
    if got != wanted:
        raise AssertionError(f"got {got!r}, and not {wanted!r}")


def drive(prepare: Callable[[str, str], Call]) -> None:
    """Run `SERVICE URL CALLS`, and print the figures as JSON. Imports and a first call are not counted."""
    parser = argparse.ArgumentParser()
    parser.add_argument("service")
    parser.add_argument("url")
    parser.add_argument("calls", type=int)
    given = parser.parse_args()
    if urlsplit(given.url).hostname != "127.0.0.1":
        parser.error("the URL must be a simulator's, on 127.0.0.1")
    call = prepare(given.service, given.url)

    async def measure() -> dict[str, float]:
        await call()
        before = time.process_time()
        seconds = await asyncio.gather(*(call() for _ in range(given.calls)))
        return {
            "calls": given.calls,
            "cpu_seconds": time.process_time() - before,
            "audio_seconds": sum(seconds),
        }

    signal.alarm(TIMEOUT)  # ends the process even if a client spins and never yields
    print(json.dumps(asyncio.run(measure())))
