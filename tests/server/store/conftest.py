"""Each store test runs on SQLite, and on a real PostgreSQL where one is installed."""

import asyncio
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import aclosing

import pytest

from talkover.server.config import Settings
from talkover.server.store import Store
from talkover.server.store.database import Database


@pytest.fixture(scope="session")
def postgres():
    """The folder of a private server's socket."""
    pytest.importorskip("asyncpg")
    if not shutil.which("pg_ctl"):
        pytest.skip("PostgreSQL's pg_ctl is not on PATH")
    user = "nobody" if os.getuid() == 0 else None  # PostgreSQL does not run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def pg_ctl(*args):
            subprocess.run(["pg_ctl", "-s", "-D", "data", *args], cwd=folder, user=user, check=True)

        pg_ctl("init", "-o", "--no-sync --auth=trust --username=test --encoding=UTF8 --no-locale")
        pg_ctl("start", "-l", "log", "-o", f"-F -h '' -p 5432 -k {folder}")
        yield folder
        pg_ctl("stop", "-m", "immediate")


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    if request.param == "sqlite":
        return Settings(data_dir=tmp_path)
    folder, name = request.getfixturevalue("postgres"), f"t{secrets.token_hex(4)}"
    subprocess.run(["createdb", "-h", folder, "-p", "5432", "-U", "test", name], check=True)
    return Settings(data_dir=tmp_path, database_url=f"postgresql://test@/{name}?host={folder}&port=5432")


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
