import pytest

from talkover.engines.cascade.backchannel import is_backchannel
from talkover.stream import INTERRUPTED
from tests.engines.cascade.fakes import SPEECH, Model, cascade, forever, settle, silence, talking
from tests.parrot import Ears


@pytest.mark.parametrize(
    "text",
    ["", " ...", "Mm-hm.", "Mm-hmm, mhm", "Uh-huh!", "Hmm?", "Aha", "Oh, I see.", "OK", "嗯", "嗯嗯，好的。"],
)
def test_nods(text):
    assert is_backchannel(text)


@pytest.mark.parametrize(
    "text",
    [
        "Stop",
        "No.",
        "Yes",
        "Uh-uh.",
        "Okay, stop",
        "Home",
        "Him",
        "Me",
        "Mum",
        "2",
        "停",
        "嗯，不对",
        "好了",
        "Стоп",
    ],
)
def test_words(text):
    assert not is_backchannel(text)


class Playback:
    is_playing = False
    verdicts = 0

    def judged(self):
        self.verdicts += 1


@pytest.mark.parametrize(("words", "ends"), [("Wait a", [INTERRUPTED]), ("Mm-hm", [])])
async def test_the_opening_of_long_speech_decides_before_it_is_over(words, ends):
    playback = Playback()
    async with talking(cascade(recognizer=Ears(words), model=Model(forever)), playback=playback) as session:
        session.conversation.ask("Go")
        await session.speak(SPEECH[:16_000])
        assert session.chunks == []
        await session.speak(SPEECH[16_000:38_000])
        assert ([end.error for end in session.ends("assistant")], playback.verdicts) == (ends, len(ends))


async def test_with_no_reply_about_speech_is_a_turn_at_once_whatever_its_words():
    async with talking(cascade(recognizer=Ears("Mm-hm")), playback=Playback()) as session:
        await session.speak(SPEECH[:16_000])
        assert [chunk.bos for chunk in session.chunks] == [True]
        await session.speak(silence(1000))
        await settle()
    assert session.heard() == ["Mm-hm"]
