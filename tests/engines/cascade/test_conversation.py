import asyncio
import random

import pytest

from talkover.engines.base import Message
from talkover.engines.cascade import conversation, detector, reply, turn
from talkover.engines.cascade.engine import APOLOGY
from talkover.errors import InputError, ProviderError
from talkover.stream import INTERRUPTED, pcm_mime
from tests.engines.cascade.fakes import (
    SPEECH,
    VOICE_RATE,
    Broken,
    Model,
    Recognizer,
    Voice,
    cascade,
    forever,
    settle,
    silence,
    talking,
    until,
)

ANSWER = "Hello, you. Bye."
PAUSE, END = silence(300), silence(1000)


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """A busy machine must not pass for a microphone that has stopped."""
    monkeypatch.setattr(detector, "STALL", 60)


async def test_each_piece_comes_just_before_its_own_audio():
    async with talking(cascade()) as session:
        await session.speak(SPEECH + END)
    assert [(chunk.label, chunk.bos, chunk.part, chunk.eos) for chunk in session.chunks] == [
        ("transcript", True, None, False),
        ("transcript", False, "words 1", False),
        ("transcript", False, "words 1", True),
        ("assistant", True, None, False),
        *(
            ("assistant", False, part, False)
            for text in ("Hello,", " you.", " Bye.")
            for part in (text, text.strip().encode("utf-16-le"))
        ),
        ("assistant", False, None, True),
    ]
    assert session.chunks[-2].mime == pcm_mime(VOICE_RATE)


async def test_a_pause_starts_the_work_but_nothing_comes_out_or_acts():
    model = Model(lambda brief: brief.tools.call("book", "{}"), "Booked.")
    async with talking(cascade(model=model)) as session:
        await session.speak(SPEECH + PAUSE)
        assert (model.asked, session.brief.tools.called, session.replies()) == (["words 1"], [], [])
        await session.speak(END)
    assert (model.asked, session.brief.tools.called) == (["words 1"], [("book", "{}")])
    assert session.replies() == ["Booked."]
    assert model.briefs[0].history == []


async def test_speech_after_a_pause_voids_the_draft():
    model = Model(lambda brief: brief.tools.call("book", "{}"), "Booked.")
    async with talking(cascade(model=model)) as session:
        await session.speak(SPEECH + PAUSE + SPEECH + END)
    assert model.asked[0] == "words 1"
    assert session.heard() == model.asked[-1:] != ["words 1"]
    assert (len(session.brief.tools.called), session.replies()) == (1, ["Booked."])


async def test_a_draft_is_redone_if_the_history_has_changed():
    model = Model()
    async with talking(cascade(model=model)) as session:
        await session.speak(SPEECH + PAUSE)
        session.brief.history.append(Message("model", "News."))
        await session.speak(END)
    assert [brief.history for brief in model.briefs] == [[], [Message("model", "News.")]]
    assert session.replies() == [ANSWER]


async def test_speech_that_resumes_during_recognition_joins_the_turn():
    recognizer = Recognizer()
    recognizer.gate.clear()
    async with talking(cascade(recognizer=recognizer)) as session:
        await session.speak((SPEECH + END) * 2)
        recognizer.gate.set()
        await session.answered()
    assert (session.heard(), session.replies()) == (["words 1 words 2"], [ANSWER])


async def test_barge_in_stops_the_model_and_the_next_turn_is_answered():
    model = Model("One. Two", forever)
    async with talking(cascade(model=model)) as session:
        await session.speak(SPEECH + END + SPEECH[:32000])
        assert ([end.error for end in session.ends("assistant")], model.running) == ([INTERRUPTED], 0)
        model.script = ["Next."]
        await session.speak(SPEECH[32000:] + END)
    assert session.replies() == ["One.", "Next."]


async def test_f9_interrupt_drops_a_reply_that_is_still_to_come():
    recognizer = Recognizer()
    recognizer.gate.clear()
    async with talking(cascade(recognizer=recognizer)) as session:
        await session.speak(SPEECH + END)
        session.conversation.interrupt()
        recognizer.gate.set()
        await settle()
        assert ([end.error for end in session.ends("transcript")], session.replies()) == ([INTERRUPTED], [])
        await session.speak(SPEECH + END)
    assert session.replies() == [ANSWER]


@pytest.mark.parametrize(("at", "replies"), [(0, [ANSWER]), (2, [""]), (4, ["Hello,"])])
async def test_the_listener_may_interrupt_from_inside_on_chunk(at, replies):
    async with talking(cascade()) as session:
        record = session.on_chunk

        def on_chunk(chunk):
            record(chunk)
            if len(session.chunks) == at + 1:
                session.conversation.interrupt()

        session.on_chunk = on_chunk
        await session.speak(SPEECH + END)
    assert session.replies() == replies


async def test_an_utterance_ends_when_the_microphone_stops(monkeypatch):
    monkeypatch.setattr(detector, "STALL", 0.01)
    async with talking(cascade()) as session:
        session.on_mic(SPEECH)
        await session.answered()
    assert session.heard() == ["words 1"]


async def test_ask_and_say_are_spoken_in_order():
    model = Model()
    async with talking(cascade(model=model), history=[Message("user", "Before")]) as session:
        session.conversation.say("As *written*.")
        session.conversation.ask("Typed")
        session.brief.history.append(Message("user", "Typed"))
        await session.answered(2)
    assert (session.heard(), session.replies()) == ([], ["As *written*.", ANSWER])
    assert (model.asked, model.briefs[0].history) == (["Typed"], [Message("user", "Before")])


async def test_too_many_waiting_replies_are_refused():
    async with talking(cascade()) as session:
        for _ in range(conversation.MAX_REPLIES + 1):
            session.conversation.say("Hi.")
        assert [type(error) for error in session.errors] == [InputError]
        await session.answered(conversation.MAX_REPLIES + 1)
    assert session.replies().count("Hi.") == conversation.MAX_REPLIES


@pytest.mark.parametrize(
    ("deltas", "speech"),
    [
        (["*", "*故宫*", "*😀，-3.5度"], ["故宫，", "-3.5度"]),
        (["他说：“好。”"], ["他说：", "“好。”"]),
        (["……"], []),
    ],
)
async def test_f15_f16_the_voice_gets_only_what_can_be_spoken(deltas, speech):
    voice = Voice()
    async with talking(cascade(model=Model(*deltas), voice=voice)) as session:
        await session.speak(SPEECH + END)
    assert (voice.asked, session.replies()) == (speech, ["".join(deltas)])
    assert [end.error for end in session.ends("assistant")] == [None]


@pytest.mark.parametrize(("turns", "made"), [(False, 1), (True, 5)])
async def test_synthesis_stays_near_real_time_unless_turns_are_marked(turns, made):
    voice = Voice(seconds=60)
    async with talking(cascade(voice=voice), turns=turns) as session:
        session.conversation.say("Word. " * 5)
        await settle()
    assert len(voice.asked) == made


async def test_a_model_that_never_stops_is_cut(monkeypatch):
    monkeypatch.setattr(reply, "MAX_REPLY", 10)
    async with talking(cascade(model=Model(*["Again. "] * 9))) as session:
        session.conversation.ask("Go")
        await session.answered()
    assert "at most 10 characters" in session.ends("assistant")[0].error


async def utter(session, pcm):
    session.conversation.begin_utterance()
    session.on_mic(pcm)
    session.conversation.end_utterance()
    await settle()


async def test_a_marked_utterance_outlasts_its_pauses():
    recognizer = Recognizer()
    pcm = silence(1000) + SPEECH + silence(2000) + SPEECH
    async with talking(cascade(recognizer=recognizer), turns=True) as session:
        await utter(session, pcm + END)
    assert (len(session.heard()), session.replies()) == (1, [ANSWER])
    (audio,) = recognizer.audio
    assert audio.rstrip(b"\0") == pcm.rstrip(b"\0")


@pytest.mark.parametrize("pcm", [b"", END], ids=["empty", "silent"])
async def test_a_silent_marked_utterance_has_a_blank_transcript(pcm):
    async with talking(cascade(), turns=True) as session:
        await utter(session, pcm)
    assert [(chunk.bos, chunk.part, chunk.eos) for chunk in session.chunks] == [
        (True, None, False),
        (False, "", True),
    ]


async def test_a_new_marked_utterance_drops_the_open_one():
    async with talking(cascade(), turns=True) as session:
        session.conversation.begin_utterance()
        await session.speak(SPEECH + END)
        await utter(session, SPEECH)
    assert [end.error for end in session.ends("transcript")] == [INTERRUPTED, None]
    assert session.replies() == [ANSWER]


async def test_an_utterance_is_bounded(monkeypatch):
    monkeypatch.setattr(turn, "MAX_TURN", 1)
    recognizer = Recognizer()
    async with talking(cascade(recognizer=recognizer)) as session:
        await session.speak(SPEECH * 3 + END)
    assert [type(error) for error in session.errors] == [InputError]
    assert 32000 <= len(recognizer.audio[0]) <= 32640
    assert session.replies() == [ANSWER]


@pytest.mark.parametrize(
    ("stage", "label", "replies"),
    [
        ("recognizer", "transcript", []),
        ("model", "assistant", [APOLOGY] * 2),
        ("voice", "assistant", [""] * 2),
    ],
)
async def test_f17_a_failing_stage_is_reported_and_the_call_goes_on(stage, label, replies):
    async with talking(cascade(**{stage: Broken()})) as session:
        await session.speak((SPEECH + END) * 2)
    message = f"the {stage} stage raised OSError"
    assert [str(error) for error in session.errors] == [message] * 2
    assert [end.error for end in session.ends(label)] == [message] * 2
    assert (session.replies(), session.closed) == (replies, [])


async def test_a_failing_detector_ends_the_conversation():
    async with talking(cascade(detector=Broken())) as session:
        session.on_mic(SPEECH)
        await until(lambda: session.closed)
    assert [type(error) for error in session.closed] == [ProviderError]


@pytest.mark.parametrize("turns", [False, True])
@pytest.mark.parametrize("seed", range(10))
async def test_any_order_of_events_ends_every_route_and_leaves_no_task(seed, turns):
    rng, before = random.Random(seed), asyncio.all_tasks()
    async with talking(cascade(), turns=turns) as session:
        talk = session.conversation
        events = [
            *(lambda pcm=pcm: session.on_mic(pcm) for pcm in (SPEECH, PAUSE, END)),
            *(talk.begin_utterance, talk.end_utterance, talk.interrupt, talk.tools_changed),
            *(lambda: talk.ask("Why?"), lambda: talk.say("So.")),
        ]
        for event in rng.choices(events, k=60):
            event()
            for _ in range(rng.choice([0, 0, 1, 3, 20])):
                await asyncio.sleep(0)
        await talk.drain()
    routes = {chunk.stream_id for chunk in session.chunks}
    assert routes == {chunk.stream_id for chunk in session.chunks if chunk.eos}
    assert (session.errors, asyncio.all_tasks()) == ([], before)


async def test_s12_closing_stops_every_stage():
    model, before = Model(forever), asyncio.all_tasks()
    async with talking(cascade(model=model)) as session:
        await session.speak(SPEECH + PAUSE)
        assert model.running == 1
    assert (model.running, asyncio.all_tasks()) == (0, before)
