"""What the commands that go straight to the store share."""

import asyncio
import atexit
import gc
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from talkover.server.config import Settings
    from talkover.server.store import Store

_Result = TypeVar("_Result")


def with_store(config: Path | None, act: Callable[["Settings", "Store"], Awaitable[_Result]]) -> _Result:
    """Run `act` as this process's whole job."""
    # Collections among the imports below, and at exit, would be over a third of so short a life.
    gc.disable()
    atexit.register(gc.freeze)
    # Imported here to keep `--help` quick.
    from talkover.server.config import load_settings
    from talkover.server.store import Store

    async def run() -> _Result:
        settings = load_settings(config)
        async with aclosing(await Store.open(settings)) as store:
            return await act(settings, store)

    try:
        return asyncio.run(run())
    finally:
        gc.enable()
