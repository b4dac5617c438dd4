import random
from itertools import pairwise

import pytest

from talkover.stream.text import MAX_PIECE, Sentences, Speakable


def cut(deltas, first_clause=False):
    sentences = Sentences(first_clause)
    pieces = [piece for delta in deltas for piece in sentences.feed(delta)]
    return [*pieces, rest] if (rest := sentences.flush()) else pieces


def spoken(deltas):
    speakable = Speakable()
    return [speech for piece in cut(deltas) if (speech := speakable.clean(piece))]


def test_f14_no_split_inside_a_number_or_name():
    pieces = cut("今天23.5度。价格1,000.00元！A.B. Test ran. OK?")
    assert pieces == ["今天23.5度。", "价格1,000.00元！", "A.B. Test ran.", " OK?"]


@pytest.mark.parametrize(
    "pieces",
    [
        ["他说：“好。”", "然后走了。"],
        ['She said "no."', " Really?!", " Yes..."],
        ["Ask Dr. Who, e.g. at example.com/a?b=1.", " Done."],
        ["Steps:\n", "1. Mix.", "\n\n2. Bake\n", "* Eat"],
        ["……好!", "真的"],
        ["It is 42.", " Sure."],
    ],
)
def test_sentence_ends(pieces):
    assert cut("".join(pieces)) == pieces


def test_only_the_first_piece_ends_at_a_clause():
    assert cut("At 1,000 m, at 9:30, yes. So, no.", True) == ["At 1,000 m,", " at 9:30, yes.", " So, no."]


def test_flush_starts_a_new_text():
    sentences = Sentences(first_clause=True)
    for _ in range(2):
        assert (sentences.feed("One, two, three"), sentences.flush()) == (["One,"], " two, three")


def test_long_runs_are_cut_at_a_comma_then_a_space_then_anywhere():
    assert cut(["word " * 20 + "then, " + "word " * 30])[0].endswith("then,")
    assert cut(["words " * 50])[0].endswith(" words")
    assert [len(piece) for piece in cut(["字" * (2 * MAX_PIECE + 1)])] == [MAX_PIECE, MAX_PIECE, 1]


@pytest.mark.parametrize("first_clause", [False, True])
def test_pieces_are_the_input_however_it_is_chunked(first_clause):
    rng = random.Random(1)
    for _ in range(300):
        atoms = [*'.!,，。”" \n*A1字', "Dr", "word", "x" * 90, "." * 90]
        text = "".join(rng.choices(atoms, [rng.random() ** 3 for _ in atoms], k=80))
        edges = [0, *sorted(rng.choices(range(len(text)), k=9)), len(text)]
        whole = cut([text], first_clause)
        assert "".join(whole) == text
        assert max(map(len, whole)) <= MAX_PIECE
        assert cut(text, first_clause) == whole
        assert cut([text[a:b] for a, b in pairwise(edges)], first_clause) == whole


def test_f15_markup_is_not_read_aloud():
    assert spoken(["*", "*故宫*", "*😀，-3.5度"]) == ["故宫，-3.5度"]


def test_f16_punctuation_alone_is_not_spoken():
    assert spoken("他说：“好。”") == ["他说：“好。”"]
    assert spoken("……") == []


@pytest.mark.parametrize(
    ("text", "speech"),
    [
        ("## Plan\n- See [the map](https://example.com/a_b).\n* Go", ["Plan", "See the map.", "Go"]),
        ("Run:\n```sh\nls. cd\n```\nThen `exit`.", ["Run:", "Then exit."]),
        ("In C#, 2 * 3 is **6** and 1 < 2<br>always", ["In C#, 2 * 3 is 6 and 1 < 2 always"]),
        ("| a | b |\n|---|---|\n", ["a b"]),
    ],
)
def test_markdown_becomes_prose(text, speech):
    assert spoken(text) == speech


def test_half_a_surrogate_pair_is_not_given_to_a_voice():
    assert Speakable().clean("Hi \ud83d there") == "Hi there"
