import os
import subprocess
import sys
from contextlib import aclosing

from talkover.server.auth import Keys
from talkover.server.config import Settings
from talkover.server.store import Character, Store


def token(folder, *args, python=()):
    env = {name: value for name, value in os.environ.items() if not name.startswith("TALKOVER_")}
    return subprocess.Popen(
        [sys.executable, *python, "-m", "talkover", "token", *args],
        env=env | {"TALKOVER_DATA_DIR": str(folder)},
        cwd=folder,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


async def test_an_open_store_sees_the_characters_and_nothing_heavy_is_imported(tmp_path):
    settings = Settings(data_dir=tmp_path)
    traits = ["--instructions", "Be brief.", "--voice", "amy", "--engine", "local"]
    async with aclosing(await Store.open(settings)) as store:
        out, imports = token(tmp_path, "--count", "50", *traits, python=["-X", "importtime"]).communicate()
        npcids = set(map(Keys.load(settings).verify, out.splitlines()))
        assert len(npcids) == 50
        for npcid in npcids:
            assert await store.characters.get(npcid) == Character(npcid, None, "Be brief.", "amy", "local")
    modules = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "sqlalchemy" in modules
    assert not modules & {"fastapi", "alembic"}


async def test_first_runs_at_the_same_time_share_one_secret_and_database(tmp_path):
    results = [run.communicate() for run in [token(tmp_path) for _ in range(3)]]
    settings = Settings(data_dir=tmp_path)
    async with aclosing(await Store.open(settings)) as store:
        for out, err in results:
            assert err == ""
            assert await store.load_call(Keys.load(settings).verify(out.strip()))


def test_a_bad_setting_is_one_line(tmp_path):
    (tmp_path / "mine.toml").write_text("colour = 1")
    run = token(tmp_path, "--config", "mine.toml")
    assert run.communicate() == ("", "Error: unknown setting colour (from mine.toml)\n")
    assert run.returncode == 1
