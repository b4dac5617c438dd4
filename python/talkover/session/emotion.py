"""The mood of a sentence, by keywords, for a device with a face."""

import re

_KEYWORDS = {
    "crying": ("cry|cries|crying|tears|weep|heartbroken", "哭|眼泪|心碎|😭|😢"),
    "laughing": ("(?:ha){2,}|lol|funny|hilarious|joke", "哈哈|好笑|笑话|搞笑|😂|🤣"),
    "angry": ("angry|furious|annoyed|hate|outrageous", "生气|愤怒|讨厌|气死|可恶|😠|😡"),
    "shocked": (
        "shock\\w*|terrif\\w+|scar(?:y|ed)|afraid|worried|oh no|unbelievable",
        "震惊|吓|害怕|担心|天哪|😱",
    ),
    "embarrassed": ("oops|embarrass\\w*|awkward|my mistake|apologi[sz]e", "不好意思|尴尬|害羞|😳"),
    "sad": (
        "sad|sadly|sorry|unhappy|unfortunately|lonely|not (?:happy|good|great)",
        "难过|伤心|遗憾|抱歉|对不起|不开心|不高兴|不喜欢|😞",
    ),
    "loving": ("love|adore|hugs?|darling|sweetheart", "爱你|喜欢|抱抱|亲爱|❤|😍"),
    "surprised": ("wow|whoa|surpris\\w+|amazing|incredible", "哇|惊讶|惊喜|没想到|竟然|😮"),
    "thinking": ("hm+|maybe|perhaps|let me (?:think|see|check)|not sure|wonder", "想想|也许|可能|不确定|🤔"),
    "happy": (
        "happy|glad|great|wonderful|awesome|congratulations|excited|yay",
        "开心|高兴|太好了|快乐|恭喜|真棒|😀|😊",
    ),
}
_PATTERN = re.compile(
    "|".join(rf"(?P<{mood}>\b(?:{words})\b|{signs})" for mood, (words, signs) in _KEYWORDS.items()),
    re.IGNORECASE | re.ASCII,
)


def emotion(text: str) -> str | None:
    """The mood of the first English or Chinese keyword in `text`."""
    found = _PATTERN.search(text)
    return found.lastgroup if found else None
