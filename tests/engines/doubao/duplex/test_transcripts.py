from talkover.client import Failure, Prompt
from tests.calls import so_far, texts_of, until

COMMIT = "input_audio_buffer.commit"


async def test_a13_transcripts_carry_the_item_id_or_a_local_one(by_hand):
    hand = await by_hand()
    for first, later in (("q1", "q1"), ("", "q2")):
        await hand.user("started", first)
        await hand.user("delta", later, delta="a")
        await hand.user("completed", later, text="ab")
    await hand.settle()
    ids = [chunk.stream_id for chunk in hand.tap.transcripts()]
    assert ids == [ids[0]] * 3 + [ids[3]] * 3
    assert ids[0].endswith(":input:q1")
    assert ids[3].partition(":input:")[2] not in ("", "q1")


async def test_a14_a15_each_delta_replaces_the_caption_and_only_its_delta_counts(by_hand):
    hand = await by_hand()
    await hand.user("started")
    for delta in ("a", "ab", "", "ac"):
        await hand.user("delta", delta=delta, text="wrong", transcript="wrong")
    await hand.settle()
    assert [chunk.part for chunk in hand.tap.transcripts()[1:]] == ["a", "ab", "ac"]


async def test_a16_the_final_transcript_is_transcript_then_text_then_the_last_delta(by_hand):
    hand = await by_hand()
    for number, final in enumerate([{"transcript": "one", "text": "no"}, {"text": "two"}, {"text": ""}]):
        await hand.user("started", f"q{number}")
        await hand.user("delta", f"q{number}", delta="guess")
        await hand.user("completed", f"q{number}", **final)
    await hand.settle()
    assert texts_of(await so_far(hand.call), Prompt) == ["one", "two", "guess"]


async def test_a17_a_start_with_no_delta_gets_one_commit(by_hand):
    hand = await by_hand(transcription_delta_timeout_ms=100)
    await hand.user("started")
    await hand.session.expect(COMMIT)
    await hand.user("completed", text="late")
    assert texts_of(await until(hand.call, Prompt), Prompt) == ["late"]
    assert len(await hand.received(COMMIT)) == 1


async def test_a17_a_delta_or_an_end_disarms_the_watchdog(by_hand):
    hand = await by_hand(transcription_delta_timeout_ms=200, end_smooth_window_ms=50_000)
    for stage in ("completed", "failed", "delta"):
        await hand.user("started", stage)
        await hand.user(stage, stage, delta="a")
        await hand.reply(stage, "Time passes.", 1000, 0.3)
        await until(hand.call)
    assert await hand.received(COMMIT) == []


async def test_a18_a_stalled_transcript_gets_one_commit_and_then_ends_with_its_last_delta(by_hand):
    hand = await by_hand(end_smooth_window_ms=500)
    await hand.user("started")
    await hand.user("delta", delta="half a thou")
    assert texts_of(await until(hand.call, Prompt), Prompt) == ["half a thou"]
    await hand.user("completed", text="half a thought")
    assert len(await hand.received(COMMIT)) == 1
    assert not texts_of(await so_far(hand.call), Prompt)


async def test_a18_a19_a_new_start_or_a_failure_ends_an_utterance_and_the_call_goes_on(by_hand):
    hand = await by_hand()
    await hand.user("started", "q1")
    await hand.user("delta", "q1", delta="lost")
    await hand.user("started", "q2")
    await hand.user("failed", "q2", error={"code": "audio_unintelligible", "message": "noise"})
    await hand.user("started", "q3")
    await hand.user("completed", "q3", text="clear")
    events = await until(hand.call, Prompt | Failure)
    assert texts_of(events, Prompt) == ["clear"]
    ends = [(c.stream_id[-2:], bool(c.error), c.error_code) for c in hand.tap.transcripts() if c.eos]
    assert ends == [("q1", True, None), ("q2", True, "audio_unintelligible"), ("q3", False, None)]
