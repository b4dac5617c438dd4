"""Clients that others wrote, run against our simulators: to check those, and as peers for CPU budgets."""

import asyncio
import json
import sys
from pathlib import Path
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


async def run(service: str, url: str, calls: int, ours: bool = False) -> dict[str, float]:
    """Make `calls` standard calls at once, in the client's own process and environment, or with our adapter.

    Returns their `cpu_seconds` and `audio_seconds`, or raises if one had a wrong result.
    """
    driver = HERE / f"{'ours' if ours else DRIVERS[service]}.py"
    python = sys.executable if ours else await asyncio.to_thread(peer_python, driver.with_suffix(".txt"))
    process = await asyncio.create_subprocess_exec(
        python, driver, service, url, str(calls), stdout=asyncio.subprocess.PIPE
    )
    output, _ = await process.communicate()
    if process.returncode:
        raise TalkoverError(f"{driver.name} failed on {service}")
    figures: dict[str, float] = json.loads(output)
    return figures


async def cost(who: str, service: str, calls: int) -> dict[str, float]:
    """The CPU that `ours` or the `peer` spends on the standard calls."""
    async with simulator(service, record=False) as sim:
        figures = await run(service, sim.url, calls, ours=who == "ours")
    return figures | {"cpu_ms_per_audio_second": 1000 * figures["cpu_seconds"] / figures["audio_seconds"]}
