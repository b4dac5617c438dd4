"""Devices that come with no token: those that wait with a code, and those that the operator admitted."""

import secrets
import time
from collections import Counter
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import dropwhile, starmap

from sqlalchemy import ColumnElement, delete, insert, or_, select, tuple_, update
from sqlalchemy.ext.asyncio import AsyncConnection

from talkover.errors import InputError
from talkover.server.store.characters import Characters
from talkover.server.store.database import Database
from talkover.server.store.news import News
from talkover.server.store.tables import characters, devices

MAX_WAITING = 100
"""Anyone who reaches the port can add one, and the operator must be able to read the list."""
CODE_LIFETIME_S = 600
"""Time to walk to a computer. A device that is still on then shows a new code."""
PLACE = r"^(waiting|admitted)-[0-9a-f:]+-[0-9a-f:]+$"


@dataclass(frozen=True, slots=True)
class Device:
    """It has a `code` while it waits, and an `npcid` once it is admitted."""

    id: str
    mac: str
    board: str
    base_url: str
    """Where it reached the gateway."""
    seen_s: int
    """The Unix time of its last bootstrap."""
    code: str | None
    npcid: str | None

    @property
    def place(self) -> str:
        """Where it stands in the list. It matches `PLACE`."""
        return f"{'waiting' if self.code else 'admitted'}-{self.id}-{self.mac}"


_DEVICES = select(
    *(devices.c[name] for name in ("id", "mac", "board", "base_url", "seen_s", "code")), characters.c.npcid
).outerjoin_from(devices, characters)


def _fingerprint(mac: str, secret: str) -> str:
    """The secret is random, so a quick hash is as good as a slow one."""
    return sha256(f"{mac} {secret}".encode()).hexdigest()


async def _make_room(connection: AsyncConnection, source: str) -> bool:
    """Take the newest place of the source that holds most, unless that would only make the two swap."""
    query = select(devices.c.id, devices.c.source).where(devices.c.code.is_not(None))
    waiting = (await connection.execute(query.order_by(devices.c.expires_s.desc()))).all()
    places = Counter(row.source for row in waiting)
    loser = max(waiting, key=lambda row: places[row.source], default=None)
    if loser is None or places[loser.source] < places[source] + 2:
        return False
    removal = delete(devices).where(devices.c.id == loser.id, devices.c.code.is_not(None))
    return (await connection.execute(removal)).rowcount > 0


class Devices:
    """A device is its MAC address and its secret together. The same MAC with another secret is a stranger."""

    def __init__(self, database: Database, all_characters: Characters, news: News) -> None:
        self._database = database
        self._characters = all_characters
        self._news = news

    async def announce(self, mac: str, secret: str, board: str, base_url: str, source: str) -> Device | None:
        """Note that a device has booted at `source`. A new one begins to wait, or is None if too many do."""
        now, fingerprint = int(time.time()), _fingerprint(mac, secret)
        latest = {"board": board, "base_url": base_url, "seen_s": now}
        async with self._database.transaction() as connection:
            await connection.execute(delete(devices).where(devices.c.expires_s <= now))
            known = update(devices).where(devices.c.fingerprint == fingerprint).values(latest)
            if not (await connection.execute(known)).rowcount:
                taken = set(await connection.scalars(select(devices.c.code).where(devices.c.expires_s > now)))
                if len(taken) >= MAX_WAITING and not await _make_room(connection, source):
                    return None
                while (code := str(100_000 + secrets.randbelow(900_000))) in taken:
                    pass
                names = {"id": secrets.token_hex(8), "fingerprint": fingerprint, "mac": mac, "code": code}
                await connection.execute(
                    insert(devices).values(**names, **latest, source=source, expires_s=now + CODE_LIFETIME_S)
                )
        return await self.find(mac, secret)

    async def find(self, mac: str, secret: str) -> Device | None:
        return next(iter(await self._select(devices.c.fingerprint == _fingerprint(mac, secret))), None)

    async def get(self, device_id: str) -> Device | None:
        return next(iter(await self._select(devices.c.id == device_id)), None)

    async def all(self, limit: int | None = None, after: str | None = None, mac: str = "") -> list[Device]:
        """Those that wait, then the admitted, each by MAC address, which must contain `mac`.

        `after` is the `place` of a device, which need not exist any more.
        """
        first_group, last_id, last_mac = (after or "waiting--").split("-")
        # Each group reads one range of an index.
        groups = {"waiting": devices.c.expires_s > int(time.time()), "admitted": devices.c.code.is_(None)}
        found: list[Device] = []
        for group in dropwhile(first_group.__ne__, groups):
            conditions = [groups[group], devices.c.mac.contains(mac.lower(), autoescape=True)]
            if after and group == first_group:
                conditions.append(tuple_(devices.c.mac, devices.c.id) > (last_mac, last_id))
            found += await self._select(*conditions, limit=limit and limit - len(found))
        return found

    async def admit(self, code: str, npcid: str | None = None) -> Device:
        """Make the device that shows `code` this character, or a new one. Raises `InputError`."""
        shows_code = devices.c.code == code
        if not (waiting := await self._select(shows_code)):
            raise InputError("no device is waiting with that code; it may show a new one by now")
        if npcid is not None and await self._characters.get(npcid) is None:
            raise InputError("unknown character")
        chosen = npcid or await self._characters.create()
        owner = select(characters.c.id).where(characters.c.npcid == chosen).scalar_subquery()
        change = update(devices).where(shows_code).values(code=None, expires_s=None, character_id=owner)
        async with self._database.transaction() as connection:
            won = (await connection.execute(change)).rowcount
        if won:
            return replace(waiting[0], code=None, npcid=chosen)
        if npcid is None:
            await self._characters.delete(chosen)
        raise InputError("that code was used a moment ago")

    async def revoke(self, name: str) -> list[str]:
        """Forget the devices with this id or MAC address, and return their ids. Their characters stay."""
        named = name.lower()
        removal = delete(devices).where(or_(devices.c.id == named, devices.c.mac == named))
        async with self._database.transaction() as connection:
            if ids := list(await connection.scalars(removal.returning(devices.c.id))):
                for device_id in ids:
                    await self._news.add(connection, "revoked", device_id)
                return ids
        raise InputError("no device has that id or MAC address")

    async def _select(self, *conditions: ColumnElement[bool], limit: int | None = None) -> list[Device]:
        current = or_(devices.c.expires_s.is_(None), devices.c.expires_s > int(time.time()))
        query = _DEVICES.where(current, *conditions).order_by(devices.c.mac, devices.c.id).limit(limit)
        async with self._database.transaction() as connection:
            rows = await connection.execute(query)
            return list(starmap(Device, rows.all()))
