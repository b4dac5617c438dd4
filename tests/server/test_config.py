import os
import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from talkover.engines import ENGINES, Registration
from talkover.errors import ConfigError
from talkover.server.config import Settings, load_settings


@pytest.fixture(autouse=True)
def env(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("TALKOVER_")]:
        monkeypatch.delenv(name)
    return monkeypatch.setenv


def write(text):
    Path("talkover.toml").write_text(text)


def refusal(*args, **flags):
    with pytest.raises(ConfigError) as caught:
        load_settings(*args, **flags)
    return str(caught.value)


def test_defaults_are_private_and_hold_no_secret():
    settings = load_settings()
    assert (settings.host, settings.open_duplex) == ("127.0.0.1", False)
    assert settings.api_key is settings.signing_secret is None


def test_flags_beat_variables_which_beat_the_file(env):
    write("port = 1\ntcp_port = 1\nframe_ms = 20\ngreeting = 'hi'")
    env("TALKOVER_PORT", "2")
    env("TALKOVER_TCP_PORT", "2")
    env("TALKOVER_GREETING", "")
    settings = load_settings(port=0, tcp_port=None)
    assert (settings.port, settings.tcp_port, settings.frame_ms, settings.greeting) == (0, 2, 20, "hi")


def test_a_table_merges_key_by_key(env):
    write("[duplex]\nmodel = 'file'\nspeaker = 'file'")
    env("TALKOVER_DUPLEX__MODEL", "1.5")
    env("TALKOVER_DUPLEX__ENABLE_CUSTOM_VAD", "false")
    config = load_settings(duplex={"app_id": "7"}).engine_config("doubao-duplex")
    assert (config.model, config.speaker, config.enable_custom_vad, config.app_id) == (
        "1.5",
        "file",
        False,
        "7",
    )


def test_engine_url_fills_the_default_engine_and_ranks_as_its_source(env):
    def endpoint(**flags):
        return load_settings(**flags).engine_config("doubao-duplex").endpoint

    write("engine = 'doubao-duplex'\nengine_url = 'ws://127.0.0.1/file'")
    assert endpoint() == "ws://127.0.0.1/file"
    env("TALKOVER_DUPLEX__ENDPOINT", "ws://127.0.0.1/variable")
    assert endpoint() == "ws://127.0.0.1/variable"
    assert endpoint(engine_url="ws://127.0.0.1/flag") == "ws://127.0.0.1/flag"
    assert "duplex.endpoint (from --engine-url)" in refusal(engine_url="nonsense")


def test_a_registered_engine_gets_its_table(env, monkeypatch):
    class ParrotConfig(BaseModel):
        pitch: int = 1
        words: tuple[str, ...] = ()

    monkeypatch.setattr("talkover.engines.ParrotConfig", ParrotConfig, raising=False)
    monkeypatch.setitem(ENGINES, "parrot", Registration("bird", "talkover.engines:ParrotConfig", "", "url"))
    assert load_settings(engine="parrot").engine_config("parrot").pitch == 1
    env("TALKOVER_BIRD__PITCH", "3")
    env("TALKOVER_BIRD__WORDS", "hello, cracker")
    assert load_settings().engine_config("parrot") == ParrotConfig(pitch=3, words=("hello", "cracker"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("prot = 1", "unknown setting prot (from talkover.toml); did you mean port?"),
        ("[duplx]", "unknown setting duplx (from talkover.toml); did you mean duplex?"),
        ("[duplex]\nmodle = 'x'", "unknown setting duplex.modle (from talkover.toml); did you mean model?"),
        ("duplex = 3", "bad setting duplex (from talkover.toml)"),
        ("frame_ms = 19", "bad setting frame_ms (from talkover.toml)"),
        ("idle_timeout_s = inf", "bad setting idle_timeout_s"),
        ("engine = 'x'", "must be one of local, doubao-"),
        ("public_url = 'example.org'", "bad setting public_url"),
        ("port = ", "talkover.toml is not valid TOML"),
    ],
)
def test_a_bad_file_names_the_key(text, expected):
    write(text)
    assert expected in refusal()


def test_variables_are_checked_except_the_clients(env):
    env("TALKOVER_TOKEN", "x")
    env("TALKOVER_URL", "x")
    assert load_settings().port == 8000
    env("TALKOVER_TCPPORT", "1")
    env("TALKOVER_PORT", "many")
    message = refusal()
    assert "unknown setting tcpport (from TALKOVER_TCPPORT)" in message
    assert "bad setting port (from TALKOVER_PORT)" in message


def test_secrets_are_never_echoed(env):
    env("TALKOVER_API_KEY", "hunter2")
    env("TALKOVER_DATABASE_URL", "postgresql://me:hunter2@127.0.0.1/db")
    assert "hunter2" not in repr(load_settings())
    env("TALKOVER_SIGNING_SECRET", "hunter2")
    env("TALKOVER_APIKEY", "hunter2")
    assert "signing_secret" in refusal()
    assert "hunter2" not in refusal()


def test_a_file_as_windows_saves_it():
    text = "greeting = '你好'\r\nlog_level = 'DEBUG'\r\n"
    Path("talkover.toml").write_text(text, "utf-8-sig")
    assert (load_settings().greeting, load_settings().log_level) == ("你好", "debug")
    Path("talkover.toml").write_text(text, "utf-16")
    assert "not UTF-8" in refusal()


def test_a_named_file_replaces_the_default_and_anchors_data_dir(tmp_path):
    write("port = 1")
    assert "cannot read etc/a.toml" in refusal(Path("etc/a.toml"))
    Path("etc").mkdir()
    Path("etc/a.toml").write_text("data_dir = 'state'")
    settings = load_settings(Path("etc/a.toml"))
    assert (settings.port, settings.data_dir) == (8000, tmp_path / "etc/state")


def test_the_manual_lists_every_setting_and_its_example_loads():
    manual = (Path(__file__).parents[2] / "docs/configuration.md").read_text()
    assert set(re.findall(r"^\| `(\w+)` \|", manual, re.M)) >= set(Settings.model_fields)
    write(re.search(r"```toml\n(.*?)```", manual, re.S)[1])
    assert load_settings().engine == "doubao-duplex"
