"""`python -m benches.clients`: check that the independent clients get on with the simulators."""

import time

import click
import uvloop

from benches.clients import DRIVERS, client, simulator
from talkover.errors import TalkoverError


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("services", nargs=-1, type=click.Choice(DRIVERS))
@click.option("--calls", type=click.IntRange(1, 1000), default=1, help="How many calls run at once.")
def main(services: tuple[str, ...], calls: int) -> None:
    """Run the client of each named service, or of all. Exits with 1 on a wrong result or a fault."""
    passed = [uvloop.run(_check(service, calls)) for service in services or DRIVERS]
    raise SystemExit(not all(passed))


async def _check(service: str, calls: int) -> bool:
    problems: list[object] = []
    async with simulator(service, record=False, on_fault=problems.append) as sim:
        try:
            async with client(service, sim.url) as make:
                before = time.process_time()
                figures = await make(calls)
        except TalkoverError as error:
            problems.append(error)
    if problems:
        click.echo(f"{service:12} FAILED: {problems[0]}")
        return False
    own, theirs = (
        1000 * cpu / figures["audio_seconds"]
        for cpu in (time.process_time() - before, figures["cpu_seconds"])
    )
    click.echo(f"{service:12} ok. CPU ms per audio second: client {theirs:.2f}, simulator {own:.2f}")
    return True


if __name__ == "__main__":
    main()
