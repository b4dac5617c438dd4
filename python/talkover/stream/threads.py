"""Blocking work that must not hold up the end of the process."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

_T = TypeVar("_T")


async def detached(work: Callable[[], _T]) -> _T:
    """Like `asyncio.to_thread`, whose thread is joined at exit: after a whole download, or a quiet pipe."""
    result: Future[_T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, name="talkover-detached", daemon=True).start()
    return await asyncio.wrap_future(result)
