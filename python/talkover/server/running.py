"""A gateway as a whole program: `talkover serve`, and `talkover.serve` in a script."""

import asyncio
import gc
import logging
import os
import resource
import signal
import sys
import threading
from collections.abc import Callable, Iterable
from contextlib import aclosing, closing, suppress
from pathlib import Path
from typing import Any

import uvloop

from talkover.agent.task import Agent
from talkover.server import logs
from talkover.server.config import load_settings
from talkover.server.gateway import Gateway
from talkover.server.greeting import greet
from talkover.server.memory import Sweeper

logger = logging.getLogger(__name__)

EXIT_S = 2.0
"""For the operator's threads and tasks to end, once the gateway has closed and everything is stored."""


def serve(
    agent: Agent | None = None,
    /,
    *,
    tools: Iterable[Callable[..., Any]] = (),
    config: Path | str | None = None,
    **flags: Any,
) -> None:
    """Run a gateway until Ctrl-C, or until SIGTERM has drained it, or raise `ConfigError`.

    Keywords are settings, and outrank the `TALKOVER_*` variables and the file `config`. If a thread or a task
    still holds up the event loop `EXIT_S` after the gateway has closed, the process ends at once.
    """
    if callable(flags.get("agent")):
        agent = flags.pop("agent")
    settings = load_settings(Path(config) if config else None, **flags)
    logs.configure(settings.log_level, settings.log_format)
    raise_descriptor_limit()
    with closing(ExitTimer()) as timer, asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(_run_until_signalled(Gateway(settings, agent=agent, tools=tools)))
        timer.start()


class ExitTimer(threading.Timer):
    """Ends the process, since Python would wait for ever on an executor's thread that hangs."""

    def __init__(self) -> None:
        super().__init__(EXIT_S, self._exit)
        self.daemon = True

    close = threading.Timer.cancel

    def _exit(self) -> None:
        try:
            logger.warning("exiting without a thread or task that did not end within %g s", EXIT_S)
            sys.stdout.flush()
        finally:
            os._exit(0)


def raise_descriptor_limit() -> None:
    # A call takes two descriptors, and the usual soft limit is 1024. macOS refuses the hard one.
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


async def _run_until_signalled(gateway: Gateway) -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    terminated, leaving = asyncio.Event(), False

    def stop() -> None:
        if not leaving and not task.cancelling():
            task.cancel()

    def drain() -> None:
        terminated.set()
        loop.add_signal_handler(signal.SIGTERM, stop)

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop)
    with suppress(asyncio.CancelledError):
        async with gateway, aclosing(Sweeper(gateway.calls, gateway.store)):
            loop.add_signal_handler(signal.SIGTERM, drain)
            # What start-up made lives for good, so the collector need not walk it again.
            gc.freeze()
            await greet(gateway)
            await terminated.wait()
            await gateway.drain()
            leaving = True
