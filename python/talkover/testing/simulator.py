"""Serving, whatever the service: the socket, the upgrade, the sessions and their faults."""

import asyncio
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from random import Random
from ssl import SSLContext
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypedDict, TypeVar

from websockets.asyncio.server import ServerConnection, serve
from websockets.datastructures import Headers
from websockets.http11 import Request, Response

from talkover.errors import ConfigError
from talkover.testing.clock import Clock
from talkover.testing.session import PATIENCE, Changes, ClientFaults, Fault, Session

S = TypeVar("S", bound=Session)

BACKLOG = 1024  # connections that may wait, so that a benchmark's calls can all dial at once
MAX_MESSAGE = 21 << 20  # bytes: the largest that any service takes is 15 MiB of audio in base64
CLOSE_TIMEOUT = 1.0  # s for a client to answer a close frame, so that a stuck one does not hold up a test


class Handshake(NamedTuple):
    """An upgrade request and its answer: 101 if it was let in."""

    headers: Headers
    status: int
    log_id: str


class Serving(TypedDict, total=False):
    """The keyword arguments that every simulator takes."""

    port: int
    tls: SSLContext | None
    strict: bool
    seed: int
    record: bool
    handshake_delay: float
    on_fault: Callable[[Fault], None] | None


class Simulator(ABC, Generic[S]):
    """Listens on loopback inside `async with`. Leaving closes every session, and raises if one failed."""

    path: ClassVar[str]
    other_paths: ClassVar[tuple[str, ...]] = ()
    log_id_header: ClassVar[str]

    def __init__(
        self,
        *,
        port: int = 0,
        tls: SSLContext | None = None,
        strict: bool = True,
        seed: int = 0,
        record: bool = True,
        handshake_delay: float = 0,
        on_fault: Callable[[Fault], None] | None = None,
    ) -> None:
        self.port = port
        self.strict = strict
        self.record = record
        self.handshake_delay = handshake_delay
        self.clock = Clock()
        self.random = Random(seed)
        self.changes = Changes()
        self.handshakes: list[Handshake] = []
        self.sessions: list[S] = []
        self.faults: list[Fault] = []
        self._tls = tls
        self._on_fault = on_fault
        self._live: set[S] = set()
        self._handed_out = 0
        self._refusals: deque[HTTPStatus] = deque()
        self._crash: BaseException | None = None
        self._stopping = asyncio.Event()

    @abstractmethod
    def authorize(self, headers: Headers) -> HTTPStatus | None:
        """The status that refuses these credentials, if any."""

    @abstractmethod
    def open(self, socket: ServerConnection) -> S:
        """A session for a client that was let in."""

    def explain(self, status: HTTPStatus, headers: Headers) -> str:
        """The body of a refusal."""
        return status.phrase

    def refuse_next(self, *statuses: int) -> None:
        """Answer the next requests with these HTTP statuses, one each."""
        self._refusals.extend(map(HTTPStatus, statuses))

    @property
    def url(self) -> str:
        origin = "wss://localhost" if self._tls else "ws://127.0.0.1"
        return f"{origin}:{self.port}{self.path}"

    async def session(self, timeout: float = PATIENCE) -> S:
        """The oldest session that this method has not yet returned. Waits for the client to set it up."""
        index = self._handed_out
        await self.changes.until(
            lambda: len(self.sessions) > index and self.sessions[index].ready, timeout, "a session"
        )
        self._handed_out += 1
        return self.sessions[index]

    def report(self, fault: Fault) -> None:
        if self.record:
            self.faults.append(fault)
        if self._on_fault:
            self._on_fault(fault)

    def crash(self, error: BaseException) -> None:
        """Keep an exception from a script, to raise it where the test can see it."""
        self._crash = self._crash or error

    async def __aenter__(self) -> Self:
        try:
            self._server = await serve(
                self._serve,
                "127.0.0.1",
                self.port,
                ssl=self._tls,
                process_response=self._answer,
                create_connection=self._connection,  # type: ignore[arg-type]
                backlog=BACKLOG,
                max_size=MAX_MESSAGE,
                compression=None,
                open_timeout=None,
                close_timeout=CLOSE_TIMEOUT,
            )
        except OSError as error:
            raise ConfigError(f"cannot listen on port {self.port}: {error.strerror}") from error
        self.port = next(iter(self._server.sockets)).getsockname()[1]
        self._beat = asyncio.create_task(self.clock.beat(self._tick))
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._beat.cancel()
        self._stopping.set()
        await asyncio.gather(*(session.close(1001) for session in self._live))
        self._server.close()
        await self._server.wait_closed()
        if self._crash:
            raise self._crash
        if self.strict and self.faults:
            if error is None:
                raise ClientFaults(self.faults)
            error.add_note(str(ClientFaults(self.faults)))

    async def _answer(self, socket: ServerConnection, request: Request, response: Response) -> Response:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._stopping.wait(), self.handshake_delay)
        known = request.path.partition("?")[0] in (self.path, *self.other_paths)
        if refusal := self._refusal(request.headers) if known else HTTPStatus.NOT_FOUND:
            response = socket.respond(refusal, self.explain(refusal, request.headers))
        response.headers[self.log_id_header] = self._log(request.headers, response.status_code)
        return response

    def _refusal(self, headers: Headers) -> HTTPStatus | None:
        return self._refusals.popleft() if self._refusals else self.authorize(headers)

    def _log(self, headers: Headers, status: int) -> str:
        log_id = self.random.randbytes(12).hex()
        if self.record:
            self.handshakes.append(Handshake(headers, status, log_id))
        return log_id

    def _connection(self, *args: Any, **options: Any) -> asyncio.Protocol:
        return ServerConnection(*args, **options)

    async def _serve(self, socket: ServerConnection) -> None:
        session = self.open(socket)
        if self.record:
            self.sessions.append(session)
        self._live.add(session)
        try:
            await session.run()
        except Exception as error:
            self.crash(error)
        finally:
            self._live.discard(session)

    def _tick(self) -> None:
        for session in self._live:
            session.tick()
