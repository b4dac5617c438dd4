"""`talkover serve`."""

import asyncio
import gc
import logging
import resource
import signal
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import uvloop

from talkover.engines import ENGINES
from talkover.server.config import Settings, load_settings


@click.command()
@click.option("--config", type=click.Path(path_type=Path), help="Settings file.  [default: talkover.toml]")
@click.option("--host", help="Address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=int, help="For the page, REST and WebSocket devices.  [default: 8000]")
@click.option("--tcp-port", type=int, help="For TCP devices.  [default: 8007]")
@click.option("--engine", type=click.Choice(list(ENGINES)), help="What hears and answers.  [default: local]")
@click.option("--engine-url", help="The provider's address, or for local an OpenAI-compatible chat URL.")
def serve(config: Path | None, **flags: Any) -> None:
    """Run the gateway until Ctrl-C or SIGTERM."""
    settings = load_settings(config, **flags)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("talkover").setLevel(settings.log_level.upper())
    # A call takes two descriptors, and the usual soft limit is 1024. macOS refuses the hard one.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    uvloop.run(run_until_signalled(settings))


async def run_until_signalled(settings: Settings) -> None:
    from talkover.server.gateway import Gateway

    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    for stop in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(stop, lambda: task.cancelling() or task.cancel())
    with suppress(asyncio.CancelledError):
        async with Gateway(settings) as gateway:
            # What start-up made lives for good, so the collector need not walk it again.
            gc.freeze()
            key = "as configured" if settings.api_key else f"in {settings.data_dir / 'api-key'}"
            click.echo(
                f"talkover is ready, on the {settings.engine} engine.\n"
                f"  Talk to it  {await gateway.page_link()}\n"
                f"  Devices     {gateway.tcp_url} and {gateway.ws_url}\n"
                f"  REST        {gateway.url}/docs (the API key is {key})"
            )
            await loop.create_future()
