"""The sounds and words by which a listener says "go on"."""

import re

_HUM = r"[aeou]?h*m[hm]*|[aeou]+h[aeouh]*(?:m+)?|h[au]h?|n+|[aeo]+|u+"
_WORD = r"yeah?|yep|yup|ok|okay|right|alright|all right|sure|i see|got it|wow|cool|nice"
_CHINESE = r"是的|好的|对的|明白了?|[嗯恩唔呣哦噢喔啊呃额哼哈对對好]"
# Possessive, so that a long hum that ends in a word is refused in one pass.
_ONLY = re.compile(rf"(?:\W|(?:{_WORD}|{_HUM})(?![a-z])|{_CHINESE})*+")
_LONGEST = 40
"""Characters. Nobody nods along for longer."""


def is_backchannel(text: str) -> bool:
    """True of no words at all, too. "Yes", "no" and "uh-uh" are answers, and so are not."""
    text = text.lower()
    return len(text) <= _LONGEST and "uh-uh" not in text and _ONLY.fullmatch(text) is not None
