import asyncio
import gc
import json
import tracemalloc

import pytest
from pytest import approx

from talkover.client import Audio, End, Failure, Prompt, Text
from talkover.stream import INTERRUPTED
from talkover.testing import Quirks, Reply, Turn, tone
from tests.by_hand import TRANSCRIPT
from tests.calls import eventually, history_of, level, seconds_at, so_far, texts_of, until, until_true

OLD, STALE, NEW = 3000, 6000, -4000
CANCEL = "response.cancel"


def whole(seconds):
    """The resampler's edges take a few samples off a level."""
    return approx(seconds, abs=0.01)


async def playing(hand, reply="r1"):
    """Begin a long reply whose audio is unfinished, and wait until it is heard."""
    await hand.text(reply, "An old reply that goes on")
    await hand.start(reply)
    await hand.audio(OLD, 20)
    await until_true(hand.call, lambda events: seconds_at(events[-1:], OLD))


async def cut(hand, item="q2"):
    await hand.user("started", item)
    return await until(hand.call)


@pytest.mark.parametrize("first", ["text", "audio"])
async def test_a20_text_or_audio_opens_a_reply_under_its_response_id(by_hand, first):
    hand = await by_hand()
    await (hand.text("r1", "") if first == "text" else hand.start("r1"))
    await hand.settle()
    assert hand.tap.chunks[0].bos
    await hand.reply("r1", "Hello.", NEW)
    assert texts_of(await until(hand.call)) == ["Hello."]
    assert {chunk.stream_id.partition(":")[2] for chunk in hand.tap.chunks} == {"response:r1"}


async def test_a21_audio_with_no_known_id_belongs_to_the_latest_start_even_a_retired_one(by_hand):
    hand = await by_hand()
    await playing(hand)
    await cut(hand)
    await hand.text(None, "Stale words. ")
    await hand.user("completed", "q2", text="Next")
    await hand.text("r2", "Fresh.")
    await hand.audio(STALE, 0.2)
    await hand.audio(STALE, 0.2, "never-seen")
    await hand.done(None)
    await hand.start("r2")
    await hand.audio(NEW, 0.1)
    await hand.audio(NEW, 0.1, "also-never-seen")
    await hand.text_done(None)
    await hand.done("changed")
    events = await until(hand.call)
    assert (texts_of(events), seconds_at(events, STALE), seconds_at(events, NEW)) == (
        ["Fresh."],
        0,
        whole(0.2),
    )


@pytest.mark.parametrize("reply", ["r1", "", None])
async def test_a21_a_repeated_or_nameless_start_continues_the_open_reply(by_hand, reply):
    hand = await by_hand()
    for sentence in ("One. ", "Two."):
        await hand.text(reply, sentence)
        await hand.start(reply)
        await hand.audio(NEW, 0.1)
    await hand.text_done(reply)
    await hand.done(reply)
    events = await until(hand.call)
    await hand.settle()
    assert (texts_of(events), seconds_at(events, NEW)) == (["One.", "Two."], whole(0.2))
    assert [error for _, error in hand.tap.endings()] == [None]


async def test_a22_only_audio_done_completes_speech(by_hand):
    hand = await by_hand()
    await hand.start("r1")
    await hand.audio(OLD, 0.1)
    await hand.text_done("r1", "Said.")
    await hand.settle()
    assert hand.tap.usage == [{"total_tokens": 1}]
    await until_true(hand.call, lambda events: seconds_at(events, OLD) > 0.08)
    await hand.audio(NEW, 0.1)
    await hand.done("r1")
    assert seconds_at(await until(hand.call), NEW) == whole(0.1)


async def test_a23_an_empty_final_text_is_the_deltas_untrimmed(by_hand):
    hand = await by_hand()
    for delta in ("Hello", " ", "world"):
        await hand.text("r1", delta)
    await hand.text_done("r1", "")
    await hand.start("r1")
    await hand.audio(NEW, 0.1)
    await hand.done("r1")
    assert texts_of(await until(hand.call)) == ["Hello world"]


async def test_a24_a25_a26_a_retired_reply_stays_silent_and_the_next_is_whole(by_hand):
    hand = await by_hand()
    await playing(hand)
    await cut(hand)
    await hand.user("completed", "q2", text="Next")
    await hand.text("r2", "New ")
    await hand.start("r2")
    await hand.audio(NEW, 0.1)
    await hand.text("r1", "stale")
    await hand.audio(STALE, 0.2, "r1")
    await hand.done("r1")
    await hand.session.emit("response.canceled")
    await hand.text("r2", "words.")
    await hand.audio(NEW, 0.1)
    await hand.text_done("r2")
    await hand.done("r2")
    events = await until(hand.call)
    await hand.settle()
    assert texts_of(events) == ["New words."]
    assert [seconds_at(events, value) for value in (OLD, STALE, NEW)] == [0, 0, whole(0.2)]
    assert hand.tap.endings() == [("r1", INTERRUPTED), ("r2", None)]


async def test_a25_text_is_accepted_while_an_older_reply_is_open(by_hand):
    hand = await by_hand()
    await hand.start("recited")
    await hand.audio(OLD, 0.1)
    await hand.text("r2", "First words ")
    await hand.done("recited")
    await hand.reply("r2", "and last.", NEW)
    events = await until(hand.call) + await until(hand.call)
    assert texts_of(events) == ["First words and last."]


async def test_a27_a28_speech_cuts_a_fully_received_reply_and_sends_no_cancel(by_hand):
    hand = await by_hand()
    await hand.user("started", "q0")
    await hand.user("completed", "q0", text="Hello")
    await hand.settle()
    assert hand.tap.endings() == []
    await playing(hand)
    await hand.done("r1")
    assert seconds_at(await cut(hand), OLD) < 15
    assert await hand.received(CANCEL) == []
    assert hand.tap.endings() == [("r1", INTERRUPTED)]


@pytest.mark.parametrize("cancels", [True, False])
async def test_a28_unfinished_audio_gets_one_cancel_unless_that_is_off(by_hand, cancels):
    hand = await by_hand(cancel_on_barge_in=cancels)
    await playing(hand)
    await cut(hand)
    await hand.user("started", "q3")
    assert len(await hand.received(CANCEL)) == cancels


async def test_a29_audio_that_is_overtaken_or_stalls_ends_once_as_interrupted(by_hand):
    hand = await by_hand(response_timeout_ms=400)
    await playing(hand)
    await hand.start("r2")
    await hand.audio(NEW, 0.1)
    events = await until(hand.call) + await until(hand.call)
    assert seconds_at(events, NEW) == whole(0.1)
    await hand.done("r1")
    await hand.done("r2")
    await hand.settle()
    assert hand.tap.endings() == [("r1", INTERRUPTED), ("r2", INTERRUPTED)]


async def test_a29_a_reply_without_audio_is_an_error_that_names_the_voice(serve_duplex, place, caplog):
    gateway, _ = await serve_duplex(sim={"quirks": Quirks(bad_voice="silent")})
    call = await place(gateway, mode="manual", voiceid="nobody")
    await call.speak("Hello.")
    assert [event.reason for event in await until(call) if isinstance(event, Failure)] == ["turn failed"]
    assert "'nobody'" in caplog.text


async def test_f9_an_aborted_reply_that_comes_late_never_plays(by_hand):
    hand = await by_hand(mode="manual")
    call = hand.call
    await call.send_audio(tone(0.1))
    first = await call.end_turn()
    await so_far(call)
    await hand.user("started", "q1")
    await hand.user("completed", "q1", text="First")
    await until(call, Prompt)
    second = await call.start_turn()
    assert (await until(call))[-1].task == first
    await hand.text("a", "Old. ")
    await hand.start("a")
    await hand.audio(OLD, 0.3)
    await call.send_audio(tone(0.1))
    await call.end_turn()
    await so_far(call)
    await hand.user("started", "q2")
    await hand.user("completed", "q2", text="Second")
    events = await until(call, Prompt)
    await hand.audio(OLD, 0.3)
    await hand.reply("b", "New.", NEW)
    await hand.session.emit("response.canceled")
    events += await until(call)
    assert {event.task for event in events} == {second}
    assert (texts_of(events), seconds_at(events, OLD), seconds_at(events, NEW)) == (["New."], 0, whole(0.2))


async def test_f10_history_and_caption_hold_only_the_words_that_were_played(by_hand):
    hand = await by_hand()
    words = [f"word{number}" for number in range(10)]
    await hand.reply("r1", " ".join(words), OLD, 5)
    events = await until_true(hand.call, lambda events: seconds_at(events, OLD) >= 1.6)
    events += await cut(hand)
    [(role, text, interrupted)] = await history_of(hand.gateway, hand.call.npcid)
    begun = int(seconds_at(events, OLD) / 0.5) + 1  # four, unless the machine is slow to cut
    assert text.split() in (words[: begun - 1], words[:begun])
    assert (role, interrupted, texts_of(events)) == ("model", True, [text])


@pytest.mark.parametrize(
    "quirks",
    [Quirks.documented(), Quirks(text_ids=False, odd_deltas=True, repeat_started=True, empty_ids=True)],
    ids=["documented", "nameless"],
)
async def test_barge_in_needs_no_message_whatever_shapes_the_service_uses(serve_duplex, place, quirks):
    gateway, _ = await serve_duplex(
        Turn("A story", Reply("Once upon a time. " * 20, audio=level(OLD, 30))),
        Turn("Stop", Reply("Fine.", audio=level(NEW, 0.3))),
        sim={"quirks": quirks},
    )
    call = await place(gateway)
    await call.send_audio(tone(0.1))
    await until_true(call, lambda events: seconds_at(events[-1:], OLD))
    await call.send_audio(tone(0.1))
    old, new = await until(call), await until(call)
    assert seconds_at(old, OLD) < 20
    assert " ".join(texts_of(old)).startswith("Once")
    assert [type(event) for event in new if not isinstance(event, Audio)] == [Prompt, Text, End]
    assert (texts_of(new), seconds_at(new, OLD), seconds_at(new, NEW)) == (["Fine."], 0, whole(0.3))


async def test_a12_a_reply_keeps_64_kib_of_text(by_hand):
    hand = await by_hand()
    for _ in range(8):
        await hand.text("r1", "很长的一句话" * 1000)
    await hand.settle()
    kept = "".join(chunk.part or "" for chunk in hand.tap.chunks).encode()
    assert len(kept) == approx(64 * 1024, abs=2)


async def test_a12_memory_is_flat_over_many_turns(serve_duplex, place):
    gateway, sim = await serve_duplex(sim={"automatic": False})
    call, session = await place(gateway), await sim.session()
    parts = [tracemalloc.Filter(True, f"*/talkover/{part}/*") for part in ("engines", "session", "stream")]

    async def held_after(turns):
        for n in turns:
            for kind, fields in (
                ("response.output_text.delta", {"response_id": f"r{n}", "delta": f"Reply {n}. And"}),
                ("response.output_audio.started", {"response_id": f"r{n}"}),
                (TRANSCRIPT + "started", {"item_id": f"q{n}"}),
                (TRANSCRIPT + "completed", {"item_id": f"q{n}", "text": f"Question {n}"}),
            ):
                await session.send(json.dumps({"type": kind, **fields}))
            await asyncio.sleep(0)
        await until_true(call, lambda events: texts_of(events[-1:], Prompt) == [f"Question {turns[-1]}"])
        await gateway.store.history.flush()
        await so_far(call)
        gc.collect()
        return sum(trace.size for trace in tracemalloc.take_snapshot().filter_traces(parts).traces)

    tracemalloc.start()
    try:
        before, after = await held_after(range(100)), await held_after(range(100, 500))
    finally:
        tracemalloc.stop()
    await eventually(lambda: len(session.received(CANCEL)) == 500)
    assert after - before < 10_000  # less than any one object for each turn
