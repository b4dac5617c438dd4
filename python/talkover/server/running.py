"""A gateway as a whole program: `talkover serve`, and `talkover.serve` in a script."""

import asyncio
import gc
import resource
import signal
from collections.abc import Callable, Iterable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any

import uvloop

from talkover.agent.task import Agent
from talkover.server import logs
from talkover.server.config import load_settings
from talkover.server.gateway import Gateway
from talkover.server.greeting import greet
from talkover.server.memory import Sweeper


def serve(
    agent: Agent | None = None,
    /,
    *,
    tools: Iterable[Callable[..., Any]] = (),
    config: Path | str | None = None,
    **flags: Any,
) -> None:
    """Run a gateway until Ctrl-C, or until SIGTERM has drained it, or raise `ConfigError`.

    Keywords are settings, and outrank the `TALKOVER_*` variables and the file `config`.
    """
    if callable(flags.get("agent")):
        agent = flags.pop("agent")
    run(Gateway(load_settings(Path(config) if config else None, **flags), agent=agent, tools=tools))


def run(gateway: Gateway, on_closed: Callable[[], None] = lambda: None) -> None:
    """After `on_closed`, this still waits for the threads and tasks that an agent has left running."""
    logs.configure(gateway.settings.log_level, gateway.settings.log_format)
    raise_descriptor_limit()
    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
        runner.run(_run_until_signalled(gateway))
        on_closed()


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
