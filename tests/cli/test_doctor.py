import os
import resource
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from talkover.engines import ENGINES
from talkover.server.config import Settings
from talkover.server.doctor import examine
from talkover.server.store import Store
from talkover.testing import Auth, DuplexSimulator, TtsSimulator
from tests.engines.openai.server import says, scripted
from tests.process import finished

DUPLEX = {"engine": "doubao-duplex"}


@pytest.fixture
def findings(tmp_path, monkeypatch):
    """`await findings(**settings)` gives `{(verdict, topic): text}`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DUPLEX_API_KEY", "provider-secret")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    async def find(**flags):
        found = {}
        flags = {"port": 0, "tcp_port": 0, "max_calls": 10, "data_dir": tmp_path / "data"} | flags
        async for verdict, topic, fact, fix in examine(**flags):
            found[verdict, topic] = f"{found.get((verdict, topic), '')}{fact} {fix}\n"
        return found

    return find


def failures(found):
    return {topic: text for (verdict, topic), text in found.items() if verdict == "fail"}


async def test_it_dials_only_when_asked_names_the_credential_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("DUPLEX_API_KEY", "provider-secret")
    async with DuplexSimulator() as sim:
        flags = ("doctor", "--port", 0, "--tcp-port", 0, "--engine", "doubao-duplex", "--engine-url", sim.url)
        status, output = await finished(tmp_path, *flags)
        assert (status, sim.sessions) == (0, []) and "set: DUPLEX_API_KEY" in output
        status, output = await finished(tmp_path, *flags, "--dial")
        assert (status, len(sim.sessions)) == (0, 1) and "took a call" in output
        assert "provider-secret" not in output
        monkeypatch.delenv("DUPLEX_API_KEY")
        status, output = await finished(tmp_path, *flags, "--dial")
        assert status == 1 and "variable DUPLEX_API_KEY" in output and "fix:" in output
    assert not list(tmp_path.iterdir())


async def test_a_refused_credential_fails_the_dial(findings):
    async with DuplexSimulator(auth=Auth(key="another")) as sim:
        found = await findings(**DUPLEX, engine_url=sim.url, dial=True)
    assert "refused the key in DUPLEX_API_KEY" in failures(found)["provider"]


async def test_a_cascade_is_dialled_by_asking_it_something(findings, monkeypatch):
    monkeypatch.setenv("DOUBAO_API_KEY", "anything")
    async with TtsSimulator() as tts, scripted(says("Hello.")) as chat:
        base_url = tts.url.partition("/api")[0]
        cascade = {"base_url": base_url, "llm_url": chat.chat.address}
        found = await findings(engine="doubao-cascade", cascade=cascade, dial=True)
        assert not failures(found) and ("ok", "provider") in found
        assert len(chat.bodies) == 1 and tts.sessions


async def test_one_fault_hides_no_other(findings, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "api-key").write_text("short")
    (tmp_path / "data" / "talkover.db").write_text("shopping list\n" * 100)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        failed = failures(await findings(**DUPLEX, port=taken.getsockname()[1], agent="absent:agent"))
    causes = {"ports": "in use", "secrets": "under 32", "database": "not a database", "agent": "absent"}
    assert failed.keys() == causes.keys() and all(causes[topic] in failed[topic] for topic in causes)


@pytest.mark.parametrize(
    ("flags", "topic", "cause"),
    [
        ({"prot": 1}, "settings", "did you mean port"),
        ({"port": 9, "tcp_port": 9}, "ports", "both 9"),
        ({"data_dir": "/dev/null/data"}, "database", "cannot write"),
        ({"database_url": "mysql://me:hunter2@/db"}, "database", "must be sqlite"),
        ({"database_url": "postgresql://me:hunter2@/db?host=/dev/null"}, "database", "cannot open"),
    ],
)
async def test_a_fault_is_named(findings, flags, topic, cause):
    found = await findings(**DUPLEX, **flags)
    assert cause in failures(found)[topic] and "hunter2" not in str(found)


@pytest.mark.parametrize(
    ("revision", "verdict", "fact"), [("0001", "ok", "upgraded"), ("9999", "fail", "newer")]
)
async def test_another_schema_is_reported_and_left_alone(findings, tmp_path, revision, verdict, fact):
    await (await Store.open(Settings(data_dir=tmp_path / "data"))).aclose()
    assert "is current" in (await findings(**DUPLEX))["ok", "database"]
    with closing(sqlite3.connect(file := tmp_path / "data" / "talkover.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = ?", [revision])
    before = file.read_bytes()
    assert fact in (await findings(**DUPLEX))[verdict, "database"]
    assert file.read_bytes() == before and os.listdir(file.parent) == [file.name]


def test_a_low_descriptor_limit_is_a_warning(tmp_path):
    result = subprocess.run(
        [
            sys.executable,
            "-m",
            "talkover",
            "doctor",
            "--port",
            "0",
            "--tcp-port",
            "0",
            "--engine",
            "doubao-duplex",
        ],
        cwd=tmp_path,
        env=os.environ | {"DUPLEX_API_KEY": "anything"},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256)),
        capture_output=True,
        text=True,
        check=True,
    )
    assert "256 allows 64 calls" in result.stdout and "ulimit -n" in result.stdout


async def test_models_are_listed_and_not_fetched_even_for_a_dial(findings, tmp_path):
    pytest.importorskip("piper")
    (cached := tmp_path / "cache" / "talkover" / "models" / "owner--ears").mkdir(parents=True)
    local = {"asr_model": "owner/ears", "llm_model": "owner/brain", "voices": ["en_US-nobody-low"]}
    found = await findings(local=local, dial=True)
    assert "owner/ears" in found["ok", "models"] and "not dialled" in found["warn", "provider"]
    assert "owner/brain" in found["warn", "models"] and "en_US-nobody-low" in found["warn", "models"]
    assert list(cached.parent.iterdir()) == [cached]


async def test_a_missing_extra_is_named(findings, monkeypatch):
    monkeypatch.setitem(sys.modules, "piper", None)
    assert "[local]" in failures(await findings())["engine"]


@pytest.mark.parametrize("name", ENGINES)
async def test_every_engine_is_surveyed_without_a_connection_or_a_file(findings, tmp_path, monkeypatch, name):
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    monkeypatch.setattr("talkover.stream.endpoint.Endpoint.connect", attempts.append)
    found = await findings(engine=name)
    assert found.keys() & {("ok", "engine"), ("fail", "engine")}
    assert not attempts and not list(tmp_path.iterdir())
