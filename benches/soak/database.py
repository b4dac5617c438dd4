"""The faults of the database, and whether the healthy calls' history came through them."""

import asyncio
import sqlite3
from contextlib import closing

from benches.soak.faults import expect
from benches.soak.rig import Rig
from talkover.errors import ProtocolError

MAX_GAP_S = 15
"""Between a healthy caller's questions, which come every 10 s. More means that one was not kept."""

_GAPS = """
SELECT max(gap) / 1e6 FROM (
    SELECT character_id, at_us - lag(at_us) OVER (PARTITION BY character_id ORDER BY at_us) AS gap
    FROM messages JOIN characters ON characters.id = character_id
    WHERE role = 'user' AND engine IS NULL AND at_us > :since * 1e6
) GROUP BY character_id
"""


def _connect(rig: Rig) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(rig.database, timeout=30, isolation_level=None))


async def locked(rig: Rig, seconds: float) -> None:
    """Another process holds the write lock. A write is refused, and calls still start."""
    with _connect(rig) as database:
        database.execute("BEGIN IMMEDIATE")
        write, _ = await asyncio.gather(rig.http.post("/v2/init"), asyncio.sleep(seconds))
    expect(write.status_code == 503, f"a write got {write.status_code}")


async def lost(rig: Rig, seconds: float) -> None:
    """Every query fails. An open file cannot be taken from a process, so its tables are renamed."""
    with _connect(rig) as database:
        tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        tables = [name for name in tables if not name.startswith("sqlite_")]

        def rename(old: str, new: str) -> None:
            renames = "".join(f"ALTER TABLE {old}{name} RENAME TO {new}{name};" for name in tables)
            database.executescript(f"BEGIN IMMEDIATE; {renames} COMMIT")

        rig.outage = True
        rename("", "lost_")
        try:
            await _refuses(rig)
            await asyncio.sleep(seconds)
        finally:
            rename("lost_", "")
            await asyncio.sleep(1)  # refusals may be on their way
            rig.outage = False
    expect((await rig.http.get("/readyz")).status_code == 200, "it is not ready again")


async def _refuses(rig: Rig) -> None:
    expect((await rig.http.get("/readyz")).status_code == 503, "it claims to be ready")
    with rig.device() as device:
        try:
            await rig.dial(device)
        except ProtocolError as error:
            return expect(rig.excuses(error), f"a call was told {error}")
    raise AssertionError("a call started")


def whole_histories(rig: Rig, since: float) -> int:
    """How many healthy callers have every question since then in the database."""
    with _connect(rig) as database:
        return sum(
            gap is not None and gap < MAX_GAP_S for (gap,) in database.execute(_GAPS, {"since": since})
        )


def size_mb(rig: Rig) -> float:
    with _connect(rig) as database:
        query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return database.execute(query).fetchone()[0] / 2**20
