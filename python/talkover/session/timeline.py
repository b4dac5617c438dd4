"""Where in a reply's audio each part of its text is spoken."""

import re
from bisect import bisect_left

RATE = 16_000
_USUAL = RATE / 14
"""Samples to a byte of UTF-8. Speech runs at about 14 bytes a second in English and in Chinese alike."""
_SLOW = RATE / 9
"""The same for a slow speaker, so that a guess puts no caption before its words."""
_GUESS_MARGIN = RATE
"""Samples added to a guess, for the silence that leads a reply."""
_SHARE_MARGIN = RATE // 4
"""Samples added where the audio is shared out evenly, since no one speaks quite evenly."""
_REST_OF_WORD = re.compile(r"[A-Za-z0-9\u00c0-\u052f'’]*[^\w\s]*")


class Timeline:
    """Offsets are bytes of UTF-8. Between the places that are known, speech is taken to be even."""

    __slots__ = ("_aligned", "_offsets", "_samples", "text")

    def __init__(self, aligned: bool) -> None:
        self.text = bytearray()
        self._aligned = aligned
        self._offsets = [0]
        self._samples = [0]

    def add(self, text: str, samples: int) -> None:
        """`text` arrives when `samples` of audio have. For an aligned engine its audio starts there."""
        if self._aligned:
            self.pin(samples)
        self.text += text.encode(errors="replace")

    def pin(self, samples: int) -> None:
        """The text so far takes exactly this much audio."""
        self._offsets.append(len(self.text))
        self._samples.append(samples)

    def sample_at(self, offset: int) -> int:
        """A sample by which the text up to `offset` has been spoken."""
        if offset > self._offsets[-1]:
            return self._samples[-1] + int((offset - self._offsets[-1]) * _SLOW) + _GUESS_MARGIN
        return _between(self._offsets, self._samples, offset) + (0 if self._aligned else _SHARE_MARGIN)

    def heard(self, sent: int, received: int) -> str:
        """The text of the first `sent` samples, with the word that they end in."""
        if (untimed := len(self.text) - self._offsets[-1]) > 0:
            self.pin(max(received, self._samples[-1] + int(untimed * _USUAL)))
        offset = _between(self._samples, self._offsets, min(sent, self._samples[-1]))
        text, said = self.text.decode(), self.text[:offset].decode(errors="ignore")
        rest = _REST_OF_WORD.match(text, len(said))
        return text[: rest.end()] if rest and said and not said[-1].isspace() else said


def _between(keys: list[int], values: list[int], key: int) -> int:
    after = bisect_left(keys, key)
    if keys[after] == key:
        return values[after]
    share = (key - keys[after - 1]) / (keys[after] - keys[after - 1])
    return values[after - 1] + int(share * (values[after] - values[after - 1]))
