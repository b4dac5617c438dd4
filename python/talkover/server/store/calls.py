"""What a call needs from the store as it starts. A burst of calls shares its queries."""

import asyncio
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from sqlalchemy import bindparam, func, select

from talkover.engines.base import Message
from talkover.server.store.characters import COLUMNS, Character
from talkover.server.store.database import Database
from talkover.server.store.history import History
from talkover.server.store.tables import characters, messages

RECENT_MESSAGES = 40
"""Messages that open a call: twenty rounds."""

_MAX_BATCH = 100
"""Characters in a query. Their messages hold the event loop for a few milliseconds."""

_PAUSE_S = 0.02
"""Between queries, to let a batch gather: a query costs as much as ten more calls in it. A lone call never
waits."""

_wanted = characters.c.npcid.in_(bindparam("npcids", expanding=True))
_earlier = messages.alias()
_first_recent = (
    select(_earlier.c.id)
    .where(_earlier.c.character_id == characters.c.id)
    .order_by(_earlier.c.id.desc())
    .offset(RECENT_MESSAGES - 1)
    .limit(1)
    .correlate(characters)
    .scalar_subquery()
)
_CHARACTERS = select(*COLUMNS).where(_wanted)
# A range of the index for each character, so the cost does not grow with its history.
_MESSAGES = (
    select(characters.c.npcid, messages.c.at_us, messages.c.role, messages.c.text, messages.c.interrupted)
    .join_from(characters, messages)
    .where(_wanted, messages.c.id >= func.coalesce(_first_recent, 0))
    .order_by(messages.c.id)
)


@dataclass(slots=True)
class CallRecord:
    character: Character
    history: list[Message]
    """The latest messages, oldest first. The list is the caller's own."""


class CallLoader:
    """Each load is answered by a query that began after it, so it sees every earlier deletion."""

    def __init__(self, database: Database, history: History) -> None:
        self._database = database
        self._history = history
        self._asked: dict[str, list[asyncio.Future[CallRecord | None]]] = {}
        self._reader: asyncio.Task[None] | None = None

    async def load(self, npcid: str) -> CallRecord | None:
        answer: asyncio.Future[CallRecord | None] = asyncio.get_running_loop().create_future()
        self._asked.setdefault(npcid, []).append(answer)
        if self._reader is None:
            self._reader = asyncio.create_task(self._answer_all())
        return await answer

    async def aclose(self) -> None:
        if self._reader is not None:
            await self._reader

    async def _answer_all(self) -> None:
        while self._asked:
            batch = {npcid: self._asked.pop(npcid) for npcid in list(islice(self._asked, _MAX_BATCH))}
            found: dict[str, CallRecord] = {}
            failure = None
            try:
                found = await self._read(batch)
            except Exception as error:
                failure = error
            for npcid, answers in batch.items():
                record = found.get(npcid)
                for answer in answers:
                    if answer.cancelled():
                        continue
                    if failure:
                        answer.set_exception(failure)
                    else:
                        answer.set_result(record and CallRecord(record.character, record.history.copy()))
            if len(self._asked) < _MAX_BATCH:
                await asyncio.sleep(_PAUSE_S)
        self._reader = None

    async def _read(self, npcids: Collection[str]) -> dict[str, CallRecord]:
        # Taken before the query, so a message committed meanwhile is seen twice, never missed.
        waiting = self._history.waiting(npcids)
        wanted = {"npcids": list(npcids)}
        async with self._database.transaction() as connection:
            stored = (await connection.execute(_MESSAGES, wanted)).all()
            found = (await connection.execute(_CHARACTERS, wanted)).all()
        said: defaultdict[str, dict[int, Message]] = defaultdict(dict)
        for npcid, at_us, role, text, interrupted in stored:
            said[npcid][at_us] = Message(role, text, interrupted)
        for at_us, role, text, interrupted, npcid in waiting:
            said[npcid].pop(at_us, None)
            said[npcid][at_us] = Message(role, text, interrupted)
        return {
            row[0]: CallRecord(Character(*row), list(said[row[0]].values())[-RECENT_MESSAGES:])
            for row in found
        }
