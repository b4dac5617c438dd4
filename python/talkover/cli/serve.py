"""`talkover serve`."""

import atexit
import logging
import os
import sys
import threading
from pathlib import Path
from typing import Any

import click

from talkover.cli import options
from talkover.engines import ENGINES

logger = logging.getLogger(__name__)

EXIT_S = 2.0
"""For the operator's threads and tasks to end, once the gateway has closed and everything is stored."""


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
def serve(config: Path | None, **flags: Any) -> None:
    """Run the gateway until Ctrl-C or SIGTERM."""
    from talkover.server import running
    from talkover.server.config import load_settings
    from talkover.server.gateway import Gateway

    # The interpreter joins every executor's threads, and only then runs the exit handlers.
    deadline = threading.Timer(EXIT_S, _exit)
    deadline.daemon = True
    atexit.register(deadline.cancel)
    running.run(Gateway(load_settings(config, **flags)), deadline.start)


def _exit() -> None:
    """Python would wait for ever on a thread that hangs."""
    try:
        logger.warning("exiting without a thread or task that did not end within %g s", EXIT_S)
        sys.stdout.flush()
    finally:
        os._exit(0)
