"""A gateway as a whole program: `talkover serve`, and `talkover.serve` in a script."""

import asyncio
import gc
import logging
import resource
import signal
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvloop

from talkover.agent.task import Agent
from talkover.server.config import load_settings
from talkover.server.gateway import Gateway


def serve(
    agent: Agent | None = None,
    /,
    *,
    tools: Iterable[Callable[..., Any]] = (),
    config: Path | str | None = None,
    **flags: Any,
) -> None:
    """Run a gateway until Ctrl-C or SIGTERM, or raise `ConfigError`.

    Keywords are settings, and outrank the `TALKOVER_*` variables and the file `config`.
    """
    if callable(flags.get("agent")):
        agent = flags.pop("agent")
    settings = load_settings(Path(config) if config else None, **flags)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("talkover").setLevel(settings.log_level.upper())
    # A call takes two descriptors, and the usual soft limit is 1024. macOS refuses the hard one.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    uvloop.run(_run_until_signalled(Gateway(settings, agent=agent, tools=tools)))


async def _run_until_signalled(gateway: Gateway) -> None:
    settings, loop, task = gateway.settings, asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    for stop in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(stop, lambda: task.cancelling() or task.cancel())
    with suppress(asyncio.CancelledError):
        async with gateway:
            # What start-up made lives for good, so the collector need not walk it again.
            gc.freeze()
            key = "as configured" if settings.api_key else f"in {settings.data_dir / 'api-key'}"
            mode = f", as a {gateway.desk.plan.mode}" if gateway.desk.plan.mode else ""
            print(
                f"talkover is ready, on the {settings.engine} engine{mode}.\n"
                f"  Talk to it  {await gateway.page_link()}\n"
                f"  Devices     {gateway.tcp_url} and {gateway.ws_url}\n"
                f"  REST        {gateway.url}/docs (the API key is {key})",
                flush=True,
            )
            await loop.create_future()
