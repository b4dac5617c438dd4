"""`python -m benches.soak`."""

import resource
import sys

import click
import uvloop

from benches.soak.run import soak
from talkover.bench.scenario import MAX_CALLS
from talkover.errors import TalkoverError


@click.command()
@click.option("--calls", type=click.IntRange(1, MAX_CALLS), default=1000, show_default=True)
@click.option("--minutes", type=click.FloatRange(0.5, 60), default=10.0, show_default=True)
@click.option("--pacing-limit-ms", default=5.0, show_default=True, help="For the healthy calls, at p99.")
def main(calls: int, minutes: float, pacing_limit_ms: float) -> None:
    """Keep healthy calls up on loopback while other calls, and the database, fail in every way."""
    if sys.platform != "linux":
        raise click.ClickException("the soak needs Linux, for its process metrics and its socket filter")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    async def report() -> int:
        broken = 0
        async for holds, what in soak(calls, 60 * minutes, pacing_limit_ms):
            click.echo(f"{'ok    ' if holds else 'BROKEN'} {what}")
            broken += not holds
        return broken

    click.echo(f"{calls} calls for {minutes:g} min, after about a minute of warming up", err=True)
    try:
        sys.exit(1 if uvloop.run(report()) else 0)
    except TalkoverError as error:
        raise click.ClickException(str(error)) from error


if __name__ == "__main__":
    main()
