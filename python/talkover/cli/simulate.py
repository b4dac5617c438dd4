"""`talkover simulate`: a provider to develop against, with no account and no network."""

import asyncio
import signal
from typing import Any

import click
import uvloop

from talkover import testing
from talkover.testing.simulator import Simulator

SERVICES: dict[str, tuple[str, type[Simulator[Any]]]] = {
    "doubao-duplex": ("Doubao Duplex", testing.DuplexSimulator),
    "doubao-dialogue": ("Doubao Realtime Dialogue", testing.DialogueSimulator),
    "doubao-asr": ("Doubao ASR", testing.AsrSimulator),
    "doubao-tts": ("Doubao TTS", testing.TtsSimulator),
    "doubao-ast": ("Doubao AST", testing.AstSimulator),
    "openai-realtime": ("OpenAI Realtime", testing.OpenAISimulator),
}


@click.command()
@click.argument("service", type=click.Choice(SERVICES), default="doubao-duplex", metavar="[SERVICE]")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, help="Port on 127.0.0.1; 0 takes a free one."
)
def simulate(service: str, port: int) -> None:
    """Stand in for a speech service, offline, and print each fault that a client commits.

    SERVICE is doubao-duplex (the default), doubao-dialogue, doubao-asr, doubao-tts, doubao-ast or
    openai-realtime.
    """
    uvloop.run(_simulate(*SERVICES[service], port))


async def _simulate(title: str, kind: type[Simulator[Any]], port: int) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with kind(port=port, record=False, on_fault=lambda f: click.echo(f"fault {f}")) as simulator:
        click.echo(
            f"Simulating {title}: any sound counts as speech, and its voice is a tone.\n"
            f"{_directions(simulator)}\n\n"
            "Faults appear below. Ctrl-C stops."
        )
        await stop.wait()


def _directions(simulator: Simulator[Any]) -> str:
    if isinstance(simulator, testing.DuplexSimulator):
        command = (
            f"DUPLEX_API_KEY=anything talkover serve --engine doubao-duplex --engine-url {simulator.url}"
        )
        return f"Point a gateway here:\n\n  {command}"
    http = f"\n  {simulator.http_url}" if isinstance(simulator, testing.TtsSimulator) else ""
    return f"Point a client here, with any key:\n\n  {simulator.url}{http}"
