"""Read a device's free-text language hint."""

import re

AUTO = "auto"

_NAMES = {
    "ar": "arabic العربية 阿拉伯语",
    "de": "german deutsch 德语",
    "en": "english 英文 英语",
    "es": "spanish español 西班牙语",
    "fr": "french français 法语",
    "it": "italian italiano 意大利语",
    "ja": "japanese jp 日本語 日语 日文",
    "ko": "korean kr 한국어 韩语 韩文",
    "pt": "portuguese português 葡萄牙语",
    "ru": "russian русский 俄语",
    "zh": "chinese mandarin cn 中文 汉语 普通话 简体中文 繁體中文",
    AUTO: "auto 自动",
}
_CODES = {name: code for code, names in _NAMES.items() for name in names.split()}
_TAG = re.compile(r"([a-z]{2,3})(?:[-_].*)?")


def language_code(hint: str | None) -> str | None:
    """The code for `中文`, `English`, `JA` or `pt-BR`; `AUTO`; or `None` if it names no language."""
    name = (hint or "").strip().lower()
    if tag := _TAG.fullmatch(name):
        return _CODES.get(tag[1], tag[1])
    return _CODES.get(name)
