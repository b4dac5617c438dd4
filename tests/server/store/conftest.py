"""Each store test runs on SQLite, and on a real PostgreSQL where one is installed."""

import asyncio
from contextlib import aclosing

import pytest

from talkover.server.config import Settings
from talkover.server.store import Store
from talkover.server.store.database import Database


@pytest.fixture
def settings(tmp_path, database_url):
    return Settings(data_dir=tmp_path, database_url=database_url)


@pytest.fixture
async def store(settings):
    async with aclosing(await Store.open(settings)) as store:
        yield store


@pytest.fixture
async def other(settings, store):
    """The same data, as another process sees it."""
    async with aclosing(await Store.open(settings)) as other:
        yield other


@pytest.fixture
async def sql(settings):
    """Run one statement, and return its rows if it has any."""
    async with aclosing(await Database.open(settings)) as database:

        async def run(statement):
            async with database.transaction() as connection:
                result = await connection.exec_driver_sql(statement)
                return result.all() if result.returns_rows else None

        yield run


@pytest.fixture
def no_task_is_left():
    """Wait until the store runs nothing in the background."""

    async def wait():
        async with asyncio.timeout(60):
            while len(asyncio.all_tasks()) > 1:
                await asyncio.sleep(0.01)

    return wait
