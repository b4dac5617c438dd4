"""The live calls of one gateway, and who may start one."""

import asyncio
import logging
import resource
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from talkover import metrics
from talkover.agent.toolkit import Tool
from talkover.errors import InputError
from talkover.fronts.base import FrontCall
from talkover.fronts.device import DeviceCall
from talkover.fronts.xiaozhi import REVOKED, XiaozhiCall
from talkover.server.auth import Keys
from talkover.server.config import Settings
from talkover.server.desk import TaskDesk
from talkover.server.engines import Engines
from talkover.server.neighbours import Neighbours
from talkover.server.overload import Overload
from talkover.server.store import Store, StoreError
from talkover.server.store.news import Item
from talkover.session import Caller
from talkover.stream.line import Line, Switchboard

logger = logging.getLogger(__name__)

UPLOAD_LIFETIME_S = 60.0
"""For how long a model is shown an uploaded picture. A device uploads first and then asks about it."""
LOAD_S = 8.0
"""For the database to give a call its character. Clients wait 10 s for the answer to AUTH."""
_CLOSE_S = 3.0
"""For the calls to say goodbye to their providers."""
_SPARE_DESCRIPTORS = 128
"""For the database, REST and the refusals themselves."""


def call_capacity(settings: Settings) -> int:
    """`max_calls`, or as many as the process has descriptors for. A call takes two."""
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if limit == resource.RLIM_INFINITY:
        return settings.max_calls
    return min(settings.max_calls, (limit - _SPARE_DESCRIPTORS) // 2)


class Calls:
    """Implements `fronts.base.Host` and `rest.Hooks`."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        keys: Keys,
        engines: Engines,
        switchboard: Switchboard,
        tools: Mapping[str, Tool],
        desk: TaskDesk,
    ) -> None:
        self.settings = settings
        self._store = store
        self._keys = keys
        self._engines = engines
        self.switchboard = switchboard
        self._tools = tools
        self._desk = desk
        self._all: set[FrontCall] = set()
        self._by_character: dict[str, set[FrontCall]] = {}
        self._neighbours = Neighbours(store.news, self._by_character, self._on_news)
        self._none_left = asyncio.Event()
        self._capacity = call_capacity(settings)
        loads = switchboard.runtime.loads
        self._overload = Overload(settings.max_shard_load, lambda: min(loads()), lambda: self.live)
        self.unfinished_requests: dict[object, Callable[[], None]] = {}
        """HTTP connections that owe a request, oldest first, each with the way to turn it away."""
        self.live = 0
        """Calls past AUTH."""
        self.draining = False
        """New calls are turned away, so that the live ones can finish."""
        self.on_ended: Callable[[], None] | None = None
        """Told of each call past AUTH that has left."""

    def __len__(self) -> int:
        return len(self._all)

    @property
    def pending(self) -> int:
        """Connections that have yet to pass AUTH, or to finish an HTTP request."""
        return len(self._all) - self.live + len(self.unfinished_requests)

    def adopt_device(self, connection: socket.socket, upgrade: bytes | None = None, _: object = None) -> None:
        self.adopt(DeviceCall(Line(self.switchboard, connection, upgrade), self))

    def adopt(self, call: FrontCall) -> None:
        self._all.add(call)
        self._none_left.clear()
        if self.pending > self.settings.max_pending_connections:
            call.end("server busy: too many connections await AUTH")

    async def admit(self, call: FrontCall, token: str) -> Caller:
        npcid = self._keys.verify(token)
        self._check_room(npcid)
        if not await self._overload.admits():
            raise InputError("server busy: it is overloaded")
        self._check_room(npcid)  # Others may have come in meanwhile.
        call.npcid = npcid
        self.live += 1
        # Listed first, so that a deletion during the load below still ends the call.
        self._by_character.setdefault(npcid, set()).add(call)
        self._neighbours.follow()
        try:
            async with asyncio.timeout(LOAD_S):
                record = await self._store.load_call(npcid)
            if record is None:
                raise InputError("unknown character")
            character = record.character
            engine = await self._engines.get(character.engine)
            seen = engine.sees_images or self._desk.plan.mode
            upload = await asyncio.wait_for(self._store.images.newest(npcid), LOAD_S) if seen else None
        except (StoreError, TimeoutError) as error:
            logger.error("a call cannot start: %s", str(error) or "the database does not answer")
            raise InputError("the database is unavailable; try again") from None
        image = (upload.jpeg, UPLOAD_LIFETIME_S - upload.age_s) if upload else None
        metrics.calls_started.inc()
        remember = partial(self._store.history.append, npcid)
        return Caller(
            npcid,
            engine,
            character.instructions,
            character.voice,
            record.history,
            remember,
            image,
            tools=self._tools,
            desk=self._desk,
        )

    def _check_room(self, npcid: str) -> None:
        settings = self.settings
        if self.draining:
            raise InputError("server busy: it is shutting down")
        if len(self._by_character.get(npcid, ())) >= settings.max_calls_per_character:
            raise InputError(f"too many calls: a character may have {settings.max_calls_per_character}")
        if self.live >= self._capacity:
            raise InputError(f"server busy: it takes {self._capacity} calls")

    def leave(self, call: FrontCall) -> None:
        self._all.discard(call)
        if call.npcid is not None:
            self.live -= 1
            calls = self._by_character[call.npcid]
            calls.discard(call)
            if not calls:
                del self._by_character[call.npcid]
            if self.on_ended:
                self.on_ended()
        if not self._all:
            self._none_left.set()

    def on_image(self, npcid: str, jpeg: bytes, age_s: float = 0) -> None:
        for call in self._by_character.get(npcid, ()):
            if call.session is not None:
                call.session.see(jpeg, UPLOAD_LIFETIME_S, age_s)

    def on_push(self, npcid: str) -> None:
        self._desk.on_push(npcid)

    def on_deleted(self, npcid: str) -> None:
        self._desk.on_deleted(npcid)
        for call in self._by_character.get(npcid, ()):
            call.end("unknown character")

    def on_revoked(self, device_id: str) -> None:
        for call in self._all:
            if isinstance(call, XiaozhiCall) and call.device_id == device_id:
                call.end(REVOKED)

    async def _on_news(self, item: Item) -> None:
        match item.kind:
            case "deleted":
                self.on_deleted(item.subject)
            case "revoked":
                self.on_revoked(item.subject)
            case "image":
                await self._fetch_image(item.subject)

    async def _fetch_image(self, npcid: str) -> None:
        calls = self._by_character.get(npcid, ())
        wanted = any(call.session is None or call.session.sees for call in calls)
        if wanted and (upload := await self._store.images.newest(npcid)):
            self.on_image(npcid, upload.jpeg, upload.age_s)

    async def aclose(self) -> None:
        """End every call, and wait until their history is in the store's hands."""
        for call in self._all:
            call.end()
        if self._all:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLOSE_S):
                    await self._none_left.wait()
        await self._neighbours.aclose()
