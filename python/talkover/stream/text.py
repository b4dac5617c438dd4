"""Cut a model's streaming text into sentences, and turn them into what a voice should read."""

import re

MAX_PIECE = 200
"""Characters. About 12 s of English speech: a longer run is cut, so that nothing waits without end."""

_STOPS = ".!?。！？；…"
_PAUSES = ",;:，："
_CLOSERS = "\"')]*_”’」』）】》"
_TRAILING = _STOPS + _PAUSES + _CLOSERS
_SENTENCE = re.compile(f"[{_STOPS}][{re.escape(_STOPS + _CLOSERS)}]*|\n")
_CLAUSE = re.compile(f"[{_STOPS}{_PAUSES}][{re.escape(_TRAILING)}]*|\n")
_WIDE_MARK = re.compile("[。！？；…，：]")
_AFTER_MARK = re.compile(r"[\s\u3040-\u9fff\uac00-\ud7af]")  # a space, or a script that uses none
_WORD = re.compile(r"[^\W_]")
# What stands before a point that ends nothing: an initial, a title, or the number of a list item.
_SHORT_FORM = re.compile(r"(?:(?<![A-Za-z\d])(?:[A-Z]|Mrs?|Ms|Dr|Prof|St|vs|e\.g|i\.e)|^\W*\d{1,2})\Z")
_LAST_PAUSE = re.compile(r".+(?:[，、：]|[,;:](?=\s))", re.DOTALL)
_LAST_SPACE = re.compile(r".*\S(?=\s)", re.DOTALL)


class Sentences:
    """Cuts text into pieces that concatenate to exactly the input, however it was chunked.

    A piece is given out once the character after it has come, since that may be a closing quote or
    the rest of a number. With `first_clause`, the first piece also ends at a comma or colon.
    """

    __slots__ = ("_first", "_held", "_marks")

    def __init__(self, first_clause: bool = False) -> None:
        self._first = self._marks = _CLAUSE if first_clause else _SENTENCE
        self._held = ""

    def feed(self, text: str) -> list[str]:
        """The pieces that `text` completes."""
        resume = len(self._held.rstrip(_TRAILING))
        text = self._held + text
        pieces: list[str] = []
        start = 0
        while end := self._end(text[start : start + MAX_PIECE + 1], resume):
            pieces.append(text[start : start + end])
            start += end
            resume = 0
            self._marks = _SENTENCE
        self._held = text[start:]
        return pieces

    def flush(self) -> str:
        """What is left. The next input starts a new text."""
        rest, self._held, self._marks = self._held, "", self._first
        return rest

    def _end(self, window: str, resume: int) -> int:
        """Where the first piece of `window` ends, or 0 if that is not yet known."""
        while mark := self._marks.search(window, resume):
            resume = mark.end()
            if _is_end(window, mark):
                return resume
        if len(window) <= MAX_PIECE:
            return 0
        cut = _LAST_PAUSE.match(window, 0, MAX_PIECE) or _LAST_SPACE.match(window)
        return cut.end() if cut else MAX_PIECE


def _is_end(window: str, mark: re.Match[str]) -> bool:
    start, end = mark.span()
    if end > MAX_PIECE or not _WORD.search(window, 0, start):
        return False
    if mark[0] == "\n":
        return True
    if end == len(window):
        return False
    if _WIDE_MARK.search(mark[0]):
        return True
    if not _AFTER_MARK.match(window, end):
        return False
    return mark[0] != "." or not _SHORT_FORM.search(window, 0, start)


_FENCE = "```"
_LINK = re.compile(r"!?\[([^\[\]]*)\]\([^()\s]*\)")
_SILENT = re.compile(
    r"""^[ \t]*(?:(?:\#{1,6}|[-+•>])[ \t]+)+        # headings, bullets and quotes
      | (?<!\d)(?<!\d[ ])\*+ | \*+(?![ ]?\d) | \*\*+  # emphasis, but not the sign in 2 * 3
      | ` | ~~ | ---+
      | [\U0001f000-\U0001faff\u2600-\u27bf\u2b00-\u2bff\u231a-\u23ff\ufe0f\u200d\u20e3]  # emoji
    """,
    re.VERBOSE | re.MULTILINE,
)
_GAP = re.compile(r"(?:[\s_|\x00-\x1f\ud800-\udfff]|</?[a-z]+[ ]?/?>)+")


class Speakable:
    """Strips Markdown, emoji and code blocks from the pieces of one text, taken in order."""

    __slots__ = ("_in_code",)

    def __init__(self) -> None:
        self._in_code = False

    def clean(self, piece: str) -> str:
        """What to read aloud for a piece from `Sentences`: nothing, unless it has a letter or digit."""
        parts = piece.split(_FENCE)
        prose = " ".join(parts[self._in_code :: 2])
        self._in_code ^= len(parts) % 2 == 0
        speech = _GAP.sub(" ", _SILENT.sub("", _LINK.sub(r"\1", prose))).strip()
        return speech if _WORD.search(speech) else ""
