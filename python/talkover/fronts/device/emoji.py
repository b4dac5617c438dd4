"""EMOJI frames, in each of the protocol's styles."""

import orjson

from talkover.session.emotion import emotion

_RESTING = "happy"
"""The protocol has no neutral face, and `true` shows one with every reply."""
_FIVE_CLASSES = {
    "angry": "angry",
    "sad": "sad",
    "crying": "sad",
    "thinking": "hesitant",
    "embarrassed": "hesitant",
    "shocked": "anxious",
    "happy": "excited",
    "laughing": "excited",
    "loving": "excited",
    "surprised": "excited",
}


class Faces:
    """Gives the payload for a question or for a sentence of a reply, when the face should change."""

    __slots__ = ("_mode", "_shown")

    def __init__(self, mode: str) -> None:
        self._mode = mode
        self._shown: str | None = None

    def question(self, text: str) -> bytes | None:
        if self._mode == "true" or (key := self._key(text)) is None:
            return None
        return orjson.dumps({"emoji": key, "playSound": 1} if self._mode == "dimi" else {"emoji": key})

    def reply(self, sentence: str, first: bool) -> bytes | None:
        if first:
            self._shown = None
        key = self._key(sentence) or (_RESTING if first and self._mode == "true" else None)
        if key is None or key == self._shown:
            return None
        self._shown = key
        return orjson.dumps({"emoji": key})

    def _key(self, text: str) -> str | None:
        key = emotion(text)
        return _FIVE_CLASSES[key] if key and self._mode == "jfb" else key
