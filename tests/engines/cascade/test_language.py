import pytest

from talkover.engines.cascade.language import language_code


@pytest.mark.parametrize(
    ("hints", "code"),
    [
        (["中文", "chinese", "zh-CN", "CN"], "zh"),
        (["English", " en_US "], "en"),
        (["JA", "jp"], "ja"),
        (["kr"], "ko"),
        (["nl"], "nl"),
        (["Auto"], "auto"),
        (["default", "", None, "<|en|>"], None),
    ],
)
def test_hints(hints, code):
    assert {language_code(hint) for hint in hints} == {code}
