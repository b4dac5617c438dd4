"""Every clip through a real gateway, with the local engine's detector and recogniser."""

import asyncio
import statistics
import tempfile
from collections.abc import AsyncGenerator, AsyncIterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import uvloop

from benches.interruption.clips import REPLY_VOICES, Clip, Kind, Part, clips, reply
from benches.interruption.device import Outcome, pcm, try_clip
from benches.interruption.sounds import RATE
from talkover.bench import Result
from talkover.engines.base import Brief
from talkover.engines.cascade import Cascade, Detector, Stages
from talkover.engines.local.config import LocalConfig
from talkover.engines.local.whisper import Whisper
from talkover.server.config import Settings
from talkover.server.gateway import Gateway
from talkover.stream import TEXT, Chunk, pcm_mime

CALLS = {True: 5, False: 12}
"""Side by side, with the feature on and off. Only the former waits for the one recogniser."""
THREADS = 2


@dataclass(frozen=True)
class _Script:
    """Stands in for the model and the voice: every reply is the long one, synthesised beforehand."""

    voice: str = REPLY_VOICES[0]

    def briefed(self, brief: Brief) -> "_Script":
        return replace(self, voice=brief.voice or self.voice)

    async def transform(self, source: AsyncIterable[Chunk]) -> AsyncGenerator[Chunk, None]:
        async for chunk in source:
            if chunk.role == "user":
                yield Chunk("text", "model", "assistant", "Reply.", TEXT)
            else:
                yield Chunk("audio", "model", "assistant", pcm(reply(self.voice)), pcm_mime(RATE))


def measure(parts: Sequence[Part] = get_args(Part)) -> Result:
    chosen, config = [clip for part in parts for clip in clips(part)], LocalConfig()
    whisper = Whisper(config.asr_model, language="en", threads=THREADS)
    engine = Cascade(Stages(whisper, _Script(), _Script(), Detector(config.silence_ms)))
    result: Result = {"clips": "synthesised, and labelled by how they were made"}
    try:
        for name, on in (("on", True), ("off", False)):
            outcomes = uvloop.run(_run(engine, chosen, on))
            result[name] = {"all": figures(outcomes)} | {
                part: figures([each for each in outcomes if each.clip.part == part]) for part in parts
            }
            if on:
                result["wrong"] = [_describe(each) for each in outcomes if _is_wrong(each)]
    finally:
        whisper.close()
    return result


async def _run(engine: Cascade, chosen: list[Clip], on: bool) -> list[Outcome]:
    async def line(gateway: Gateway, waiting: Iterator[Clip]) -> list[Outcome]:
        outcomes = []
        for clip in waiting:
            token = gateway.keys.issue(await gateway.store.characters.create())
            outcomes.append(await try_clip(gateway.tcp_url, token, clip))
        return outcomes

    with tempfile.TemporaryDirectory() as folder:
        options = {"port": 0, "tcp_port": 0, "data_dir": folder, "greeting": "Reply.", "pause_on_speech": on}
        async with Gateway(Settings.model_validate(options), engine=engine) as gateway:
            # Kinds take turns, so that the recogniser's load is even.
            waiting = (clip for start in range(15) for clip in chosen[start::15])
            lines = await asyncio.gather(*(line(gateway, waiting) for _ in range(CALLS[on])))
    return [outcome for outcomes in lines for outcome in outcomes]


def figures(outcomes: list[Outcome]) -> Result:
    of = {kind: [each for each in outcomes if each.clip.kind == kind] for kind in get_args(Kind)}
    real = of.pop("interruption")
    # A reply that something else silenced before the onset says nothing about the delay.
    delays = [1000 * after for each in real if (after := each.silent_after or 0) > 0]
    others = [each for kind in of.values() for each in kind]
    return {
        "silence_ms": round(statistics.median(delays)),
        "silence_p90_ms": round(statistics.quantiles(delays, n=10)[-1]),
        "stopped_percent": 100 * statistics.mean(_is_stopped(each) for each in real),
        "ended_percent": 100 * statistics.mean(each.ended for each in others),
        "noise_paused_percent": 100 * statistics.mean(each.silent_after is not None for each in of["noise"]),
        "interruption": {"clips": len(real), "stopped": sum(map(_is_stopped, real))},
    } | {
        kind: {
            "clips": len(some),
            "paused": sum(each.silent_after is not None for each in some),
            "ended": sum(each.ended for each in some),
        }
        for kind, some in of.items()
    }


def _is_stopped(outcome: Outcome) -> bool:
    """By the interruption, and not before it."""
    return outcome.ended and bool((outcome.silent_after or 0) > 0)


def _is_wrong(outcome: Outcome) -> bool:
    if outcome.clip.kind == "interruption":
        return not _is_stopped(outcome)
    return outcome.ended or (outcome.clip.kind != "back-channel" and outcome.silent_after is not None)


def _describe(outcome: Outcome) -> str:
    clip = outcome.clip
    ways = {"over echo": clip.echo_path is not None, "in Opus": clip.opus, "ended": outcome.ended}
    silent = "never silent" if outcome.silent_after is None else f"silent after {outcome.silent_after:.2f} s"
    return ", ".join([clip.part, clip.kind, clip.what, *(way for way, so in ways.items() if so), silent])
