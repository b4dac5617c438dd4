"""uvicorn's HTTP protocol, with bounds on a request that has yet to arrive. uvicorn sets none."""

import asyncio
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from talkover import metrics
from talkover.server.calls import Calls

MAX_HEAD_BYTES = 64 << 10
"""Twice what nginx lets through."""


class Http(HttpToolsProtocol):
    """A connection is pending until its request is whole, and again once that is answered.

    Past the limit the oldest makes room, so that a health check is answered even in a flood.
    """

    def __init__(self, calls: Calls, **options: Any) -> None:
        super().__init__(**options)
        self._calls = calls
        self._timer: asyncio.TimerHandle | None = None
        self._head_bytes: int | None = None
        """Of a head that has begun and not ended."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_request()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "request head too large")

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        self._stop_timer()  # a body has its own deadline, where it is read
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        super().on_message_complete()
        if self._timer is None:  # otherwise it has been answered already, and the next is awaited
            self._stop_waiting()

    def on_response_complete(self) -> None:
        super().on_response_complete()  # type: ignore[no-untyped-call, unused-ignore]
        if self.cycle.response_complete and not self.transport.is_closing():
            self._await_request()

    def _await_request(self) -> None:
        calls, waiting = self._calls, self._calls.unfinished_requests
        self._stop_waiting()
        if waiting and calls.pending >= calls.settings.max_pending_connections:
            next(iter(waiting.values()))()
        waiting[self] = lambda: self._refuse(HTTPStatus.SERVICE_UNAVAILABLE, "server busy")
        self._timer = self.loop.call_later(
            calls.settings.auth_timeout_s, self._refuse, HTTPStatus.REQUEST_TIMEOUT, "request timeout"
        )

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._stop_waiting()
        # After an answer, and before another request, there is nothing to answer.
        owed = self.cycle is None or self._head_bytes is not None or not self.cycle.response_started
        if owed and not self.transport.is_closing():
            metrics.refusals.labels(reason).inc()
            head = (
                f"HTTP/1.1 {status.value} {status.phrase}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n"
            )
            self.transport.write(head.encode())
        self.transport.close()

    def _stop_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _stop_waiting(self) -> None:
        self._stop_timer()
        self._calls.unfinished_requests.pop(self, None)
