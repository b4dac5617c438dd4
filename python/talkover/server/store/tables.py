"""The schema. A change here needs a migration, and a new `REVISION`."""

import time

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)

REVISION = "0006"
"""The newest migration. Knowing it here spares most starts the import of Alembic."""


def now_us(offset_s: float = 0) -> int:
    """A time as the `_us` columns hold it."""
    return int((time.time() + offset_s) * 1e6)


def storable(text: str) -> str:
    """A lone surrogate, or a NUL in PostgreSQL, would fail a whole batch. Each becomes a question mark."""
    clean = text.encode(errors="replace").decode().replace("\0", "?")
    return text if clean == text else clean  # History that waits shares its text with the call.


class AnyText(TypeDecorator[str]):
    """Text that takes any `str`."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)


# SQLite numbers rows by itself only in a column declared as INTEGER, which there has 64 bits.
_Id = BigInteger().with_variant(Integer, "sqlite")

metadata = MetaData()

characters = Table(
    "characters",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("npcid", AnyText, nullable=False, unique=True),
    Column("purpose", AnyText, unique=True),
    Column("name", AnyText),
    Column("instructions", AnyText),
    Column("voice", AnyText),
    Column("engine", AnyText),
)


def _owner() -> Column[int]:
    return Column("character_id", _Id, ForeignKey(characters.c.id, ondelete="CASCADE"), nullable=False)


messages = Table(
    "messages",
    metadata,
    Column("id", _Id, primary_key=True),
    _owner(),
    Column("at_us", BigInteger, nullable=False),
    Column("role", Text, nullable=False),
    Column("text", AnyText, nullable=False),
    Column("interrupted", Boolean, nullable=False),
    Index("messages_by_character", "character_id", "id"),
)

images = Table(
    "images",
    metadata,
    Column("id", _Id, primary_key=True),
    _owner(),
    Column("name", AnyText, nullable=False),
    Column("at_us", BigInteger, nullable=False),
    Column("jpeg", LargeBinary, nullable=False),
    Index("images_by_character", "character_id", "id"),
    Index("images_by_age", "at_us"),
)

tasks = Table(
    "tasks",
    metadata,
    Column("id", _Id, primary_key=True),
    _owner(),
    Column("task_id", Text, nullable=False, unique=True),
    Column("request", AnyText),
    Column("status", Text, nullable=False),
    Column("text", AnyText, nullable=False),
    Column("due_us", BigInteger),
    Column("spoken_us", BigInteger),
    Index("tasks_by_character", "character_id", "id"),
    Index("tasks_by_due", "due_us"),
    Index("tasks_by_spoken", "spoken_us"),
)

devices = Table(
    "devices",
    metadata,
    Column("id", AnyText, primary_key=True),
    Column("fingerprint", Text, nullable=False, unique=True),
    Column("mac", AnyText, nullable=False),
    Column("board", AnyText, nullable=False),
    Column("base_url", AnyText, nullable=False),
    Column("seen_s", BigInteger, nullable=False),
    Column("code", AnyText, unique=True),
    Column("expires_s", BigInteger),
    Column("character_id", _Id, ForeignKey(characters.c.id, ondelete="CASCADE")),
    Column("source", AnyText),
    Index("devices_by_character", "character_id"),
    Index("devices_by_expiry", "expires_s"),
    Index("devices_by_mac", "mac", "id"),
)

news = Table(
    "news",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("at_us", BigInteger, nullable=False),
    Column("node", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Index("news_by_age", "at_us"),
)

shared_secrets = Table(
    "shared_secrets", metadata, Column("name", Text, primary_key=True), Column("value", Text)
)
