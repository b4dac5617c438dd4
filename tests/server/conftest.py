"""Empty databases of both kinds."""

import os
import secrets
import shutil
import subprocess
import tempfile
from glob import glob

import pytest


@pytest.fixture(scope="session")
def postgres():
    """A private server, and a function that gives the URL of a new database on it."""
    pytest.importorskip("asyncpg")
    # Debian keeps the server's programs off PATH.
    path = os.pathsep.join([*glob("/usr/lib/postgresql/*/bin"), *os.get_exec_path()])
    if not shutil.which("pg_ctl", path=path):
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.getuid() == 0 else None  # PostgreSQL does not run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *args):
            subprocess.run([shutil.which(program, path=path), *args], cwd=folder, user=user, check=True)

        def new_database():
            run("createdb", "-h", folder, "-p", "5432", "-U", "test", name := f"t{secrets.token_hex(4)}")
            return f"postgresql://test@/{name}?host={folder}&port=5432"

        pg_ctl = ("pg_ctl", "-s", "-D", "data")
        run(*pg_ctl, "init", "-o", "--no-sync --auth=trust --username=test --encoding=UTF8 --no-locale")
        run(*pg_ctl, "start", "-l", "log", "-o", f"-F -h '' -p 5432 -k {folder}")
        yield new_database
        run(*pg_ctl, "stop", "-m", "immediate")


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'talkover.db'}"
    return request.getfixturevalue("postgres")()
