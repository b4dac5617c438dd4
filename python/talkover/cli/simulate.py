"""`talkover simulate`: a provider to develop against, with no account and no network."""

import asyncio
import signal

import click
import uvloop

from talkover.testing import DuplexSimulator


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8765, help="Port on 127.0.0.1; 0 takes a free one."
)
def simulate(port: int) -> None:
    """Stand in for Doubao Duplex, offline, and print each fault that a client commits."""
    uvloop.run(_simulate(port))


async def _simulate(port: int) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with DuplexSimulator(
        port=port, record=False, on_fault=lambda f: click.echo(f"fault {f}")
    ) as simulator:
        click.echo(
            "Simulating Doubao Duplex: any sound counts as speech, and the answer is a tone.\n"
            "Point a gateway here:\n\n"
            "  DUPLEX_API_KEY=anything talkover serve --engine doubao-duplex"
            f" --engine-url {simulator.url}\n\n"
            "Faults appear below. Ctrl-C stops."
        )
        await stop.wait()
