"""Characters, history, images, tasks and devices, in SQLite or PostgreSQL."""

from typing import Self

from talkover.server.config import Settings
from talkover.server.store.calls import CallLoader, CallRecord
from talkover.server.store.characters import Character, Characters
from talkover.server.store.database import Database, StoreError
from talkover.server.store.devices import Devices
from talkover.server.store.history import History
from talkover.server.store.images import Image, Images
from talkover.server.store.news import News
from talkover.server.store.retention import Retention
from talkover.server.store.secrets import Secrets
from talkover.server.store.tasks import Tasks

__all__ = ["CallRecord", "Character", "Image", "Store", "StoreError"]


class Store:
    """All that outlives a call. Any number of processes can share it. Its coroutines raise `StoreError`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.news = News(database)
        self.secrets = Secrets(database)
        self.characters = Characters(database, self.news)
        self.devices = Devices(database, self.characters, self.news)
        self.history = History(database)
        self.images = Images(database, self.news)
        self.tasks = Tasks(database)
        self.retention = Retention(database)
        self._calls = CallLoader(database, self.history)

    @classmethod
    async def open(cls, settings: Settings) -> Self:
        """Connect and bring the schema up to date, or raise `ConfigError`."""
        store = cls(await Database.open(settings))
        try:
            await store.images.start()
        except BaseException:
            await store.aclose()
            raise
        return store

    async def load_call(self, npcid: str) -> CallRecord | None:
        """A character and its latest messages, written or not. Cancelling affects no other load."""
        return await self._calls.load(npcid)

    async def drop_caches(self) -> None:
        await self._database.drop_caches()

    async def aclose(self) -> None:
        """Write the history that is waiting, and disconnect. Safe to repeat."""
        try:
            await self.retention.aclose()
            await self._calls.aclose()
            await self.history.aclose()
            await self.images.aclose()
        finally:
            await self._database.aclose()
