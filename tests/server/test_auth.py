import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import jwt
import pytest

from talkover.errors import ConfigError, InputError
from talkover.server.auth import Keys
from talkover.server.config import Settings


@pytest.fixture
def keys(tmp_path):
    return Keys.load(Settings(data_dir=tmp_path / "data"))


def test_generated_secrets_are_private_lasting_and_unique(keys, tmp_path):
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.rglob("*")}
    assert modes == {"data": 0o700, "api-key": 0o600, "signing-secret": 0o600}
    assert Keys.load(Settings(data_dir=tmp_path / "data")) == keys
    other = Keys.load(Settings(data_dir=tmp_path / "other"))
    assert len({keys.api_key, keys.signing_secret, other.api_key, other.signing_secret}) == 4
    assert keys.api_key not in repr(keys)


def test_configured_secrets_are_not_written(tmp_path):
    keys = Keys.load(Settings(data_dir=tmp_path, api_key="key", signing_secret="s" * 32))
    assert keys.is_api_key("key")
    assert not keys.is_api_key("kéy")
    assert not list(tmp_path.iterdir())


def test_simultaneous_starts_agree(tmp_path):
    together = threading.Barrier(8)

    def load(_):
        together.wait()
        return Keys.load(Settings(data_dir=tmp_path / "data"))

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(load, range(8)))) == 1


def test_an_emptied_secret_or_unusable_folder_is_named(tmp_path):
    (tmp_path / "signing-secret").touch()
    with pytest.raises(ConfigError, match="signing-secret holds under 32"):
        Keys.load(Settings(data_dir=tmp_path))
    with pytest.raises(ConfigError, match="check data_dir"):
        Keys.load(Settings(data_dir=tmp_path / "signing-secret"))


def test_a_token_names_its_character_for_four_hours(keys):
    before = int(time.time())
    token = keys.issue("someone")
    assert keys.verify(token) == "someone"
    assert before <= jwt.decode(token, keys.signing_secret, ["HS256"])["exp"] - 4 * 3600 <= time.time()
    with pytest.raises(InputError, match="expired"):
        keys.verify(replace(keys, token_lifetime_s=-1).issue("someone"))


def test_other_tokens_are_invalid(keys):
    claims = {"npcid": "someone", "exp": time.time() + 600}
    for token in (
        "",
        "a.b.c",
        "令牌\ud800",
        jwt.encode(claims, None, "none"),
        jwt.encode(claims, keys.signing_secret, "HS512"),
        jwt.encode({"npcid": "someone"}, keys.signing_secret),
        jwt.encode({"exp": claims["exp"]}, keys.signing_secret),
        replace(keys, signing_secret="x" * 32, token_lifetime_s=-1).issue("someone"),
    ):
        with pytest.raises(InputError, match=r"^invalid token$"):
            keys.verify(token)
