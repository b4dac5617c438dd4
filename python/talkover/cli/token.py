"""`talkover token`: new characters, straight into the store."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from talkover.cli import options
from talkover.cli.store import with_store
from talkover.engines import ENGINES

if TYPE_CHECKING:
    from talkover.server.config import Settings
    from talkover.server.store import Store

MAX_COUNT = 100_000
"""Characters at a time. A running server waits for their one transaction, which takes about a second."""


@click.command()
@click.option("--count", type=click.IntRange(1, MAX_COUNT), default=1, help="How many characters to make.")
@options.config
@click.option("--instructions", help="Who the character is, and how it should answer.")
@click.option("--voice", help="A voice of its engine.")
@click.option("--engine", type=click.Choice(list(ENGINES)), help="Its engine, instead of the server's.")
def token(count: int, config: Path | None, **traits: str | None) -> None:
    """Make characters and print their tokens, one a line. A running server accepts them at once."""

    async def tokens(settings: "Settings", store: "Store") -> list[str]:
        from talkover.server.auth import Keys

        keys = await Keys.shared(settings, store, ["signing_secret"])
        return [keys.issue(npcid) for npcid in await store.characters.create_many(count, **traits)]

    click.echo("\n".join(with_store(config, tokens)))
