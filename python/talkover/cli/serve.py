"""`talkover serve`."""

import atexit
from typing import Any

import click

from talkover.cli import options
from talkover.engines import ENGINES


@click.command()
@options.config
@click.option("--host", help="Address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="For the page, REST and WebSocket devices.  [default: 8000]")
@click.option("--tcp-port", type=int, help="For TCP devices.  [default: 8007]")
@click.option("--engine", type=click.Choice(list(ENGINES)), help="What hears and answers.  [default: local]")
@click.option("--engine-url", help="The provider's address, or for local an OpenAI-compatible chat URL.")
@click.option("--agent", metavar="MODULE:NAME", help="Your agent. Its module may be in the current folder.")
@click.option(
    "--interaction-mode",
    type=click.Choice(["speech-shell", "frontend-agent"]),
    help="The agent has every word, or the voice model chats and delegates.  [default: speech-shell]",
)
@click.option(
    "--result-delivery",
    type=click.Choice(["speech_text", "trigger_audio"]),
    help="A task's result is read out, or the voice model phrases it.  [default: speech_text]",
)
@click.option("--profile", type=click.Choice(["voice"]), help="Defaults to frontend-agent and trigger_audio.")
def serve(**flags: Any) -> None:
    """Run the gateway until Ctrl-C or SIGTERM."""
    from talkover.server import running

    running.serve(**flags)
    # The interpreter joins every executor's threads, and only then runs the exit handlers.
    (timer := running.ExitTimer()).start()
    atexit.register(timer.close)
