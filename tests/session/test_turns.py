import asyncio
from itertools import groupby

import pytest
from pytest import approx

from talkover.client import Audio, End, Failure, Listen, Notice, Prompt, Text
from talkover.frames import FrameType
from talkover.session import turns
from talkover.testing import Failure as Fault
from talkover.testing import Reply, Turn, silence, tone
from tests.calls import history_of, level, seconds_at, so_far, texts_of, to_the_close, until, without_audio
from tests.engines.cascade.fakes import Broken, Model
from tests.parrot import HANG, VOICE, WORD_S, parrot

ENDLESS = f"Wait. {HANG} on."


def shape(events):
    return [kind for kind, _ in groupby(map(type, events))]


def reasons(events):
    return [event.reason for event in events if isinstance(event, Failure)]


async def test_a_manual_turn_counts_its_frames_and_each_caption_leads_its_audio(serve, place, speech):
    call = await place(await serve(parrot()), mode="manual")
    for _ in range(2):
        await call.send_audio(speech)
        task = await call.end_turn()
        prompt, *frames = [await call.connection.recv()]
        while not frames or frames[-1].type is not FrameType.END:
            frames.append(await call.connection.recv())
        assert prompt == (FrameType.STATUS, task, 0, b"##INFO:prompt:Good day. Well met.")
        assert [(frame.task, frame.seq) for frame in frames] == [(task, seq) for seq in range(len(frames))]
        sizes = [len(frame.payload) if frame.type is FrameType.AUDIO else 0 for frame in frames]
        before = {
            frame.text: sum(sizes[:at]) for at, frame in enumerate(frames) if frame.type is FrameType.TEXT
        }
        assert before["Good day."] == 0 < before["Well met."] <= 6400
        assert sum(sizes) == 12_800
        assert all(0 < len(f.payload) <= 3200 and len(f.payload) % 2 == 0 for f in frames if f.type == 2)
        assert await so_far(call) == []


@pytest.mark.parametrize("mode", ["manual", "vad"])
async def test_typed_text_goes_to_the_model_and_speak_does_not(serve, place, mode):
    model = Model("Noted.")
    gateway = await serve(parrot(model=model))
    call = await place(gateway, mode=mode)
    await call.send_text("你好")
    typed = await until(call)
    task = await call.speak("Door is open.")
    await call.connection.send(FrameType.END, task=task)
    spoken = await until(call) + await so_far(call)
    assert shape(typed) == shape(spoken) == [Text, Audio, End]
    assert (texts_of(typed), texts_of(spoken), model.asked) == (["Noted."], ["Door is open."], ["你好"])
    assert (await history_of(gateway, call.npcid))[:2] == [
        ("user", "你好", False),
        ("model", "Noted.", False),
    ]


async def test_a_long_reply_is_sent_faster_than_it_plays(serve, place):
    call = await place(await serve(parrot()), mode="manual")
    await call.speak("one two three four five six seven eight nine ten. " * 100)
    assert seconds_at(await until(call), VOICE) == approx(1000 * WORD_S, abs=0.1)


async def test_an_empty_unspeakable_or_overlong_turn_still_ends(serve, place):
    call = await place(await serve(parrot()), mode="manual")
    await call.send_audio(silence(0.5))
    for begin in (call.end_turn, call.end_turn, lambda: call.send_text(" "), lambda: call.speak("")):
        task = await begin()
        assert await until(call) == [End(task=task)]
    await call.speak("……")
    assert Audio not in shape(await until(call))
    await call.send_text("x" * 16_001)
    assert reasons(await until(call)) == ["text too long: the limit is 16000 characters"]


@pytest.mark.parametrize("stage", ["recognizer", "model", "voice"])
async def test_a_failed_turn_gets_an_error_and_its_end_frame(serve, place, speech, stage):
    call = await place(await serve(parrot(**{stage: Broken()})), mode="manual")
    for _ in range(2):
        await call.send_audio(speech)
        task = await call.end_turn()
        events = await until(call)
        assert (reasons(events), {event.task for event in events}) == (["turn failed"], {task})


async def test_a_reply_that_never_begins_is_given_up(serve, place, monkeypatch):
    monkeypatch.setattr(turns, "UNANSWERED_S", 0.2)
    call = await place(await serve(parrot()), mode="manual")
    task = await call.speak(HANG)
    assert await until(call) == [Failure("turn failed", task=task), End(task=task)]


async def test_in_manual_anything_under_a_new_id_cancels_the_reply(serve, place):
    call = await place(await serve(parrot()), mode="manual")
    for cancel in (call.start_turn, lambda: call.send_audio(silence(0.06)), lambda: call.speak(HANG)):
        task = await call.speak(ENDLESS)
        await until(call, Text)
        await cancel()
        assert without_audio(await until(call)) == [End(task=task)]


async def test_f8_vad_reports_each_step_and_keeps_the_first_syllable(serve, place, speech):
    engine = parrot()
    call = await place(await serve(engine), mode="vad")
    task = await call.start_turn()
    await call.send_audio(silence(1) + speech + silence(1))
    events = await until(call)
    assert without_audio(events) == [
        Listen("start", task=task),
        Notice("开始监听", task=task),
        Listen("detecting", task=task),
        Listen("stop", task=task),
        Prompt("Good day. Well met.", task=task),
        Text("Good day.", task=task),
        Text("Well met.", task=task),
        End(task=task),
    ]
    assert engine.stages.recognizer.audio.count(speech[:24_000]) == 1


async def test_vad_with_echo_cancellation_listens_during_the_reply_until_speech_cuts_it(serve, place, speech):
    call = await place(await serve(parrot(ENDLESS)), mode="vad")
    await call.send_audio(speech)
    first = await call.end_turn()
    second = await call.start_turn()
    await call.send_audio(silence(0.5))
    events = await until(call, Text) + await so_far(call)
    assert Text("Wait.", task=first) in events and End not in shape(events)
    await call.send_audio(speech + silence(1))
    assert without_audio(await until(call, Text)) == [
        End(task=first),
        Listen("detecting", task=second),
        Listen("stop", task=second),
        Prompt(ENDLESS, task=second),
        Text("Wait.", task=second),
    ]


@pytest.mark.parametrize("engine", ["cascade", "duplex"])
async def test_vad_answers_each_turn_however_the_next_is_opened(serve, serve_duplex, place, speech, engine):
    script = [Turn("Hi.", Reply("Hi.", seconds=0.1))] * 6
    gateway = await serve(parrot("Hi.")) if engine == "cascade" else (await serve_duplex(*script))[0]

    async def converse(client):
        call = await place(gateway, mode="vad")
        task = await call.start_turn()
        for _ in range(2):
            await call.send_audio(speech[:16_000] + silence(0.8))
            if client == "streams on":
                await call.connection.send(FrameType.AUDIO, speech, task=task)
            following = await call.start_turn() if client == "at once" else None
            events = [event for event in await until(call) if event.task == task]
            assert shape(events)[-4:] == [Prompt, Text, Audio, End], client
            task = following or await call.start_turn()

    await asyncio.gather(*map(converse, ["at once", "after the reply", "streams on"]))


@pytest.mark.parametrize("interrupt", [True, False])
async def test_in_vad_a_start_cancels_if_it_says_so_or_comes_late(serve, place, speech, interrupt):
    call = await place(await serve(parrot(ENDLESS)), mode="vad")
    await call.send_audio(speech)
    first = await call.end_turn()
    if not interrupt:
        await until(call, Text)
        await asyncio.sleep(1.05)
    await call.start_turn(interrupt=interrupt)
    assert (await until(call))[-1].task == first


async def test_a_recording_with_a_long_pause_gets_one_answer_from_duplex(serve_duplex, place):
    gateway, sim = await serve_duplex(
        Turn("Book a table", Reply("For how many?", audio=level(2000, 0.2))),
        Turn("for two.", Reply("Booked.", audio=level(4000, 0.2))),
    )
    call = await place(gateway, mode="manual")
    await call.send_audio(tone(0.2) + silence(0.8) + tone(0.2))
    await call.end_turn()
    events = await until(call)
    assert (" ".join(texts_of(events, Prompt)), texts_of(events)) == ("Book a table for two.", ["Booked."])
    assert (seconds_at(events, 2000), seconds_at(events, 4000)) == (0, approx(0.2, abs=0.01))
    assert not (await sim.session()).received("input_audio_buffer.commit")


async def test_an_answer_that_duplex_gives_before_the_button_is_released_waits_for_it(serve_duplex, place):
    gateway, sim = await serve_duplex(Turn("Hello", Reply("Hi.", audio=level(2000, 0.2))))
    call, session = await place(gateway, mode="manual"), await sim.session()
    await call.send_audio(tone(0.2) + silence(0.3))
    await session.until(lambda: any(event["type"] == "response.output_audio.done" for event in session.sent))
    assert await so_far(call) == []
    await call.end_turn()
    events = await until(call)
    assert (shape(events), seconds_at(events, 2000)) == ([Prompt, Text, Audio, End], approx(0.2, abs=0.01))


async def test_a_recording_too_long_to_hold_for_duplex_is_reported_once(serve_duplex, place):
    gateway, _ = await serve_duplex()
    call = await place(gateway, mode="manual")
    await call.send_audio(silence(120))
    assert await so_far(call) == []
    await call.send_audio(silence(40))
    assert reasons(await so_far(call)) == ["over two minutes of audio are waiting; the oldest is dropped"]


async def test_duplex_voices_speak_and_says_that_it_cannot_read(serve_duplex, place):
    gateway, sim = await serve_duplex()
    call = await place(gateway, mode="manual")
    await call.send_text("Hello")
    assert reasons(await until(call)) == ["this engine cannot answer typed text"]
    await call.speak("Door is open.")
    events = await until(call)
    assert (shape(events), texts_of(events)) == ([Text, Audio, End], ["Door is open."])
    assert (await sim.session()).spoken == ["Door is open."]


@pytest.mark.parametrize(
    "turn",
    [Turn("Mm", transcript="failed"), Turn("Mm", transcript="missed"), Turn("Hello", Fault.CHAT)],
    ids=["not understood", "not noticed", "provider fails"],
)
async def test_a_turn_that_duplex_does_not_answer_ends_and_the_next_works(
    serve_duplex, place, monkeypatch, turn
):
    monkeypatch.setattr(turns, "UNHEARD_S", 1)
    gateway, _ = await serve_duplex(turn, Turn("Again", Reply("Yes.", seconds=0.1)))
    call = await place(gateway, mode="manual")
    for expected in ([], ["Yes."]):
        await call.send_audio(tone(0.1))
        await call.end_turn()
        assert texts_of(await until(call)) == expected


async def test_a_turn_ends_when_the_providers_session_expires_under_it(serve_duplex, place, monkeypatch):
    monkeypatch.setattr(turns, "UNHEARD_S", 1)
    gateway, sim = await serve_duplex(Turn("Hello"))
    call = await place(gateway, mode="manual")
    await call.send_audio(tone(0.1))
    task = await call.end_turn()
    await until(call, Prompt)
    await (await sim.session()).expire()
    assert await until(call) == [Failure("turn failed", task=task), End(task=task)]


async def test_an_open_turn_gets_its_end_frame_before_a_fatal_error(serve_duplex, place):
    gateway, _ = await serve_duplex(Turn("Hello", Fault.BAD_VOICE))
    call = await place(gateway, mode="manual")
    await call.send_audio(tone(0.1))
    task = await call.end_turn()
    *_, end, error = await to_the_close(call)
    assert end == End(task=task)
    assert "InvalidSpeaker" in error.reason
