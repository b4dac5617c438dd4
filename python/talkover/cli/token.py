"""`talkover token`: new characters, straight into the store."""

import asyncio
from contextlib import aclosing
from pathlib import Path

import click

from talkover.engines import ENGINES

MAX_COUNT = 100_000
"""Characters at a time. A running server waits for their one transaction, which takes about a second."""


@click.command()
@click.option("--count", type=click.IntRange(1, MAX_COUNT), default=1, help="How many characters to make.")
@click.option("--config", type=click.Path(path_type=Path), help="Settings file, instead of ./talkover.toml.")
@click.option("--instructions", help="Who the character is, and how it should answer.")
@click.option("--voice", help="A voice of its engine.")
@click.option("--engine", type=click.Choice(list(ENGINES)), help="Its engine, instead of the server's.")
def token(count: int, config: Path | None, **traits: str | None) -> None:
    """Make characters and print their tokens, one a line. A running server accepts them at once."""
    click.echo("\n".join(asyncio.run(_tokens(count, config, traits))))


async def _tokens(count: int, config: Path | None, traits: dict[str, str | None]) -> list[str]:
    # Imported here to keep `--help` quick.
    from talkover.server.auth import Keys
    from talkover.server.config import load_settings
    from talkover.server.store import Store

    settings = load_settings(config)
    async with aclosing(await Store.open(settings)) as store:
        keys = await Keys.shared(settings, store, ["signing_secret"])
        return [keys.issue(npcid) for npcid in await store.characters.create_many(count, **traits)]
