import pytest

from talkover.engines.local import store
from talkover.errors import ConfigError


@pytest.fixture(autouse=True)
def _cache(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "user_cache_path", lambda name: tmp_path)


def write(fetch, folder):
    (folder / "weights").write_text("whole")


def crash(fetch, folder):
    (folder / "weights").write_text("half")
    raise OSError("disk full")


def test_a_conversion_appears_whole_and_happens_once(tmp_path):
    with pytest.raises(OSError, match="disk full"):
        store.converted("owner/model", crash)
    assert list((tmp_path / "models").iterdir()) == []
    store.converted("owner/model", write)
    assert (store.converted("owner/model", crash) / "weights").read_text() == "whole"


def test_losing_a_race_to_convert_is_no_error():
    def overtaken(fetch, folder):
        store.converted("owner/model", write)
        (folder / "weights").write_text("late")

    assert (store.converted("owner/model", overtaken) / "weights").read_text() == "whole"


def test_a_failed_download_says_what_to_do(monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(ConfigError, match=r"config\.json from 'owner/absent'.*check the name"):
        store.download("owner/absent", "config.json")
