"""`talkover bench`: options to a server and a scenario, and the result to the screen."""

import dataclasses
import json
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

if TYPE_CHECKING:
    from talkover.bench import Scenario, Server


@click.command()
@click.option("-n", "--calls", default=100, help="Simulated devices. 0 times an idle server.")
@click.option("-s", "--seconds", type=float, help="The measured window.  [default: whole cycles, 20 or more]")
@click.option("--burst", default=0, help="Further calls, dialled all at once after the window.")
@click.option("--websocket", is_flag=True, help="Devices connect by WebSocket, not TCP.")
@click.option("--codec", type=click.Choice(["pcm", "opus"]), default="pcm", help="The devices' audio.")
@click.option("--uplink-frame-ms", default=60, help="Audio in each frame from a device.")
@click.option("--reply-seconds", default=5, help="Length of each reply.")
@click.option("--speech", is_flag=True, help="Microphones carry speech, and the echo of each reply.")
@click.option("--ragged", is_flag=True, help="Provider chunks of 40 to 400 ms, shuffled keys, no ids.")
@click.option("--tls", is_flag=True, help="The provider speaks TLS.")
@click.option("--cores", type=click.IntRange(1), default=1, help="Cores for the server, and so its shards.")
@click.option("--command", help="Start this shell command instead of talkover's gateway.")
@click.option("--token-command", help="With --command: prints tokens once the server is up.")
@click.option("--url", help="Load a running server: tcp://HOST:PORT or ws://HOST:PORT/PATH.")
@click.option("--provider-port", type=click.IntRange(1, 65535), help="With --url: play the provider here.")
@click.option("--tokens", type=click.File(encoding="utf-8-sig", errors="replace"), help="Tokens, one a line.")
@click.option("--capacity", is_flag=True, help="Search for the most calls carried, starting from --calls.")
@click.option("--pacing-limit-ms", type=click.FloatRange(0), default=5.0, help="The search's limit at p99.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of tables.")
@click.option(
    "--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write a report with plots."
)
def bench(capacity: bool, pacing_limit_ms: float, as_json: bool, html: Path | None, **options: Any) -> None:
    """Load a gateway with simulated devices, play its provider, and time the whole path.

    Exits with 1 if the run was not intact, or the search found no load that is carried.
    """
    # Imported here to keep `--help` quick.
    from talkover.bench import Capacity, Result, find_capacity, measure, tables, terminal
    from talkover.bench.html import render

    names = ("cores", "command", "token_command", "url", "provider_port", "tokens")
    if (options["url"] or "").startswith("ws:"):
        options["websocket"] = True
    server = _server(**{name: options.pop(name) for name in names})
    scenario = _scenario(**options)
    if html and not html.parent.is_dir():
        raise click.BadParameter(f"there is no folder {html.parent}", param_hint="--html")
    # So that being terminated also ends the server that we started.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    def run(calls: int) -> Result:
        with terminal.progress_bar(f"{calls} calls") as progress:
            return measure(server, scenario.model_copy(update={"calls": calls}), progress)

    outcome = (
        find_capacity(run, scenario.calls, pacing_ms=pacing_limit_ms) if capacity else run(scenario.calls)
    )
    if as_json:
        click.echo(json.dumps(outcome, default=dataclasses.asdict))
    else:
        terminal.show(tables.summarise(outcome))
    if html:
        with click.open_file(html, "w", encoding="utf-8", lazy=True) as file:
            file.write(render(outcome))
    if not (outcome.calls if isinstance(outcome, Capacity) else outcome.get("intact", True)):
        raise SystemExit(1)


def _server(
    cores: int,
    command: str | None,
    token_command: str | None,
    url: str | None,
    provider_port: int | None,
    tokens: TextIO | None,
) -> "Server":
    from talkover.bench import Command, Gateway, Running

    for wrong, why in (
        (command and url, "--command and --url cannot be used together"),
        (token_command and not command, "--token-command needs --command"),
        (provider_port and not url, "--provider-port needs --url"),
        (url and not tokens, "--url needs --tokens: make them with `talkover token --count N`"),
        (tokens and not (url or command), "--tokens needs --url or --command"),
    ):
        if wrong:
            raise click.UsageError(why)
    given = tokens.read().split() if tokens else Command.tokens
    if url:
        return Running(url, given, provider_port)
    return Command(command, given, token_command, cores) if command else Gateway(cores)


def _scenario(websocket: bool, **options: Any) -> "Scenario":
    from pydantic import ValidationError

    from talkover.bench import Scenario

    try:
        return Scenario(transport="websocket" if websocket else "tcp", **options)
    except ValidationError as error:
        first = error.errors()[0]
        hint = [f"--{name}".replace("_", "-") for name in first["loc"]]
        raise click.BadParameter(
            first["msg"].removeprefix("Value error, "), param_hint=hint or None
        ) from None
