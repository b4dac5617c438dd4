"""The options that several commands share."""

from pathlib import Path

import click

engine = click.option(
    "--engine",
    type=click.Choice(["local", "doubao", "doubao-cascade"]),
    metavar="[local|doubao]",
    help="Doubao reads its key from DOUBAO_API_KEY.  [default: local, or doubao with --engine-url]",
)
engine_url = click.option("--engine-url", help="Doubao's address, such as a simulator's.")
config = click.option(
    "--config", type=click.Path(path_type=Path), help="Settings file.  [default: talkover.toml]"
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each sentence.")


def is_local(engine: str | None, engine_url: str | None) -> bool:
    if engine == "local" and engine_url:
        raise click.UsageError("--engine-url is Doubao's address, and the local engine has none")
    return engine in (None, "local") and not engine_url
