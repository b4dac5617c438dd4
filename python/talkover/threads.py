"""Threads for blocking work. Unlike an executor's, one that hangs lets the process exit."""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any, TypeVar

_T = TypeVar("_T")


class Threads:
    """Up to `limit` calls run at once, and the rest wait in order. A thread ends when none waits."""

    def __init__(self, name: str, limit: int) -> None:
        self._name = name
        self._room = limit
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()
        self._lock = threading.Lock()

    async def run(self, call: Callable[[], _T]) -> _T:
        """Cancelling keeps a call from beginning, and cannot stop one that has."""
        outcome: Future[_T] = Future()
        with self._lock:
            if self._room:
                threading.Thread(target=self._work, name=self._name, daemon=True).start()
                self._room -= 1
            self._waiting.append((partial(contextvars.copy_context().run, call), outcome))
        return await asyncio.wrap_future(outcome)

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._room += 1
                    return
                call, outcome = self._waiting.popleft()
            if not outcome.set_running_or_notify_cancel():
                continue
            try:
                outcome.set_result(call())
            except StopIteration:  # A future cannot carry it, and would never finish.
                outcome.set_exception(RuntimeError("the function raised StopIteration"))
            except BaseException as error:
                outcome.set_exception(error)


async def detached(work: Callable[[], _T]) -> _T:
    """Like `asyncio.to_thread`, whose thread is joined at exit: after a whole download, or a quiet pipe."""
    return await Threads("talkover-detached", 1).run(work)
