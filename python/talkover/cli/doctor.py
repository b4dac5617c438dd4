"""`talkover doctor`."""

from typing import Any

import click

from talkover.cli.serve import serve

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}


@click.command(params=[*serve.params])
@click.option(
    "--dial", is_flag=True, help="Also make one short call to the provider, which may charge for it."
)
def doctor(**flags: Any) -> None:
    """Check what `talkover serve` would need with the same flags, and change nothing.

    The exit status is 1 if a check fails.
    """
    import uvloop

    if not uvloop.run(_report(flags)):
        raise SystemExit(1)


async def _report(flags: dict[str, Any]) -> bool:
    from talkover.server.doctor import examine

    healthy = True
    async for verdict, topic, fact, fix in examine(**flags):
        click.echo(f"{click.style(f'{verdict:4}', _COLOURS[verdict])}  {topic:11}  {fact}")
        if fix:
            click.echo(f"{'':19}fix: {fix}")
        healthy &= verdict != "fail"
    return healthy
