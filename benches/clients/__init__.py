"""Clients that others wrote, run against our simulators: to check those, and as peers for CPU budgets."""

import asyncio
import json
import sys
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from statistics import median
from typing import Any

from benches.clients import standard
from benches.sources import peer_python
from talkover import testing
from talkover.errors import TalkoverError
from talkover.testing import Call, Reply, Turn
from talkover.testing.simulator import Simulator

HERE = Path(__file__).resolve().parent
DRIVERS = {
    **dict.fromkeys(("asr", "tts", "icl", "tts-http", "ast"), "doubao_mcp"),
    "dialogue": "livekit_plugin",
    **dict.fromkeys(("openai", "openai-tour"), "openai_sdk"),
}
"""For each service, the name of its driver and of that driver's requirements."""
_PACED = ("dialogue", "openai")
_ROUNDS, _LONE_ROUNDS = 3, 5
_STAGGER_S = 0.107
"""Between the sides' starts, so that neither their dials nor their packets coincide."""

Round = Callable[[int], Awaitable[dict[str, float]]]
"""Makes that many standard calls at once. Gives `cpu_seconds` and `audio_seconds`, or raises."""


def simulator(service: str, **options: Any) -> Simulator[Any]:
    """A simulator that gives the standard answers."""
    if service in ("tts", "icl", "tts-http"):
        return testing.TtsSimulator(**options)
    reply = Reply(standard.ANSWER, seconds=standard.ANSWER_SECONDS)
    turn = Turn(
        standard.HEARD, Reply(calls=[Call("clock", {})], then=reply) if service == "openai-tour" else reply
    )
    if service == "dialogue":
        options.setdefault("quirks", testing.SpeechQuirks(compatible=True))
    if service == "duplex":
        return testing.DuplexSimulator(lambda session: turn, **options)
    kinds = {"asr": testing.AsrSimulator, "ast": testing.AstSimulator, "dialogue": testing.DialogueSimulator}
    return kinds.get(service, testing.OpenAISimulator)(lambda session: turn, **options)


@asynccontextmanager
async def client(service: str, url: str, ours: bool = False) -> AsyncIterator[Round]:
    """The independent client in its own process and environment, or our adapter, having made a first call."""
    driver = HERE / f"{'ours' if ours else DRIVERS[service]}.py"
    python = sys.executable if ours else await asyncio.to_thread(peer_python, driver.with_suffix(".txt"))
    process = await asyncio.create_subprocess_exec(python, driver, service, url, stdin=PIPE, stdout=PIPE)
    assert process.stdin and process.stdout
    orders, answers = process.stdin, process.stdout

    async def answer() -> bytes:
        if not (line := await answers.readline()):
            raise TalkoverError(f"{driver.name} failed on {service}")
        return line

    async def make(calls: int) -> dict[str, float]:
        orders.write(b"%d\n" % calls)
        figures: dict[str, float] = json.loads(await answer())
        return figures

    try:
        await answer()
        yield make
    finally:
        orders.close()
        await process.wait()


async def cost(service: str, calls: int) -> dict[str, float]:
    """CPU ms per audio-second of `ours` and of the `peer`, each the median of several rounds.

    Where the paced microphone feeds both, `source` is that alone, and `peer_net` the peer without it.
    To save time, a figure that no budget rests on gets one round where it would run by itself.
    """
    sides = {"ours": (service, True)}
    if service in DRIVERS:
        sides["peer"] = (service, False)
    if service in _PACED:
        sides["source"] = ("source", True)
    costs: dict[str, list[float]] = {side: [] for side in sides}

    async def measure(side: str, make: Round, delay_s: float = 0) -> None:
        await asyncio.sleep(delay_s)
        figures = await make(calls)
        costs[side].append(1000 * figures["cpu_seconds"] / figures["audio_seconds"])

    async with simulator(service, record=False) as sim, AsyncExitStack() as stack:
        starts = (stack.enter_async_context(client(name, sim.url, ours)) for name, ours in sides.values())
        clients = dict(zip(sides, await asyncio.gather(*starts), strict=True))
        for _ in range(1 if len(sides) == 1 else _LONE_ROUNDS if calls == 1 else _ROUNDS):
            turns = [measure(*each, n * _STAGGER_S) for n, each in enumerate(clients.items())]
            if calls == 1:  # the machine is all but idle, so the sides can meet the same conditions
                await asyncio.gather(*turns)
            else:
                for turn in turns:
                    await turn
                clients.pop("source", None)
    medians = {side: median(each) for side, each in costs.items()}
    return medians | ({"peer_net": medians["peer"] - medians["source"]} if service in _PACED else {})
