"""The `talkover` command. A subcommand is imported only when it runs, so `--help` is quick."""

from pkgutil import resolve_name
from typing import Any

import click

from talkover.errors import TalkoverError

COMMANDS = {
    "serve": "Run the gateway.",
    "token": "Make a character and print its token.",
    "devices": "List, admit and revoke xiaozhi devices.",
    "talk": "Make a call from a file or the microphone.",
    "transcribe": "Print what is said in an audio file.",
    "say": "Turn text into speech.",
    "translate": "Translate the speech in an audio file.",
    "doctor": "Check the settings, ports, models, database and credentials.",
    "simulate": "Stand in for a speech provider, offline.",
    "bench": "Load a gateway with simulated devices and time it.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return resolve_name(f"talkover.cli.{cmd_name}:{cmd_name}") if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except TalkoverError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="talkover")
def main() -> None:
    """A full-duplex voice gateway."""
