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
import sys
import time
from collections.abc import Awaitable, Callable, Iterator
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
TIMEOUT = 60  # s for all the calls of a round

Call = Callable[[], Awaitable[float]]
"""Makes one call, checks its result and returns its audio seconds."""


def speech(rate: int) -> bytes:
    samples = range(rate * SPEECH_SECONDS // 2)
    sound = array.array(
        "h", (round(8000 * math.sin(2 * math.pi * 440 * at / rate)) for at in samples)
    ).tobytes()
    return sound + bytes(len(sound))


SPEECH = speech(16_000)


_ticks: dict[int, "asyncio.Future[None]"] = {}


def paced(pcm: bytes, seconds: float) -> Iterator[tuple["asyncio.Future[None]", bytes]]:
    """The standard speech in packets of `seconds`, each with what to await until a microphone gives it.

    This is in every client's figure, so it is kept cheap. The loop counts in whole ms, and packets that are
    due in the same one share a timer.
    """
    loop, size = asyncio.get_running_loop(), round(len(pcm) * seconds / SPEECH_SECONDS)
    ms, step = int(loop.time() * 1000), round(seconds * 1000)
    for at in range(0, len(pcm), size):
        if (tick := _ticks.get(ms)) is None:
            tick = _ticks[ms] = loop.create_future()
            loop.call_at(ms / 1000, _tick, ms)
        yield tick, pcm[at : at + size]
        ms += step


def _tick(ms: int) -> None:
    _ticks.pop(ms).set_result(None)


def expect(got: object, wanted: object) -> None:
    if got != wanted:
        raise AssertionError(f"got {got!r}, and not {wanted!r}")


def drive(prepare: Callable[[str, str], Call]) -> None:
    """Run `SERVICE URL`. After a first call, which is not counted, it prints an empty line.

    Each line of input is then a number of calls to make at once, and is answered with their figures as JSON.
    """
    parser = argparse.ArgumentParser()
    parser.add_argument("service")
    parser.add_argument("url")
    given = parser.parse_args()
    if urlsplit(given.url).hostname != "127.0.0.1":
        parser.error("the URL must be a simulator's, on 127.0.0.1")
    call = prepare(given.service, given.url)

    async def measure(calls: int) -> dict[str, float]:
        signal.alarm(TIMEOUT)  # ends the process even if a client spins and never yields
        before = time.process_time()
        seconds = await asyncio.gather(*(call() for _ in range(calls)))
        cpu_seconds = time.process_time() - before
        signal.alarm(0)
        return {"cpu_seconds": cpu_seconds, "audio_seconds": sum(seconds)}

    with asyncio.Runner() as runner:
        runner.run(measure(1))
        print(flush=True)
        for line in sys.stdin:
            print(json.dumps(runner.run(measure(int(line)))), flush=True)
