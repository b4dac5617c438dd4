import asyncio

import pytest

from talkover.client import Audio, Delegation, End, Text
from talkover.engines.base import Message
from talkover.errors import ConfigError
from talkover.testing import Call, Quirks, Reply, Timing, Turn, silence, tone
from tests.agents import Phone, Puppet, stays
from tests.calls import eventually, history_of, level, new_token, seconds_at
from tests.parrot import VOICE, parrot

OWN = Reply("My own answer.", audio=level(5000, 0.6))


async def echo(task):
    return f"You said {task.input}"


async def test_a1_a31_an_agent_makes_a_shell_whose_model_has_no_tools(scene):
    def lamp():
        """Switch the lamp."""

    s = await scene(tools=[lamp])
    await s.model.hear("Hello.")
    task = await s.agent.task()
    assert "unanswered" in s.model.instructions and s.model.config["session"]["tools"] == []
    assert [spec.name for spec in task.tools.specs()] == ["lamp"]


async def test_a1_without_an_agent_the_model_answers_whatever_the_profile(serve_duplex, stack):
    gateway, sim = await serve_duplex(profile="voice")
    phone = await Phone.place(stack, gateway, await new_token(gateway))
    model = await sim.session()
    await model.hear(Turn("Hello.", OWN))
    await phone.hears("My own answer.")
    assert model.config["session"]["tools"] == []


@pytest.mark.parametrize("quirks", [Quirks(), Quirks(text_ids=False, changing_ids=True), Quirks.documented()])
async def test_a32_a62_only_the_agents_words_get_through(scene, quirks):
    s = await scene(sim={"quirks": quirks})
    await s.model.hear(Turn("Hello.", OWN))
    await s.model.until(lambda: any(e["type"] == "response.output_audio.started" for e in s.model.sent))
    s.agent.finish("Hi.")
    await s.phone.hears("Hi.")
    assert (s.phone.said, seconds_at(s.phone.events, 5000) < 0.01, len(s.phone.of(End))) == ("Hi.", True, 1)
    assert await history_of(s.gateway, s.phone.call.npcid) == [
        ("user", "Hello.", False),
        ("model", "Hi.", False),
    ]


async def test_a32_a35_the_models_calls_are_neither_run_nor_answered(scene):
    s = await scene(agent=echo)
    await s.model.hear(Turn("Hello.", Reply(calls=[Call("realtime_delegation", {"input": "x"})])))
    await s.phone.hears("You said Hello.")
    item = {"call_id": "c", "name": "cancel_task", "arguments": "{}"}
    await s.model.emit("response.function_call_arguments.done", items=[item])
    await stays(lambda: not s.model.received("conversation.item.create"), 0.2)


async def test_a33_text_is_voiced_while_the_agent_still_writes(scene):
    s = await scene()
    await s.model.hear("Hello.")
    for piece in ("On", "e. Tw"):
        s.agent.write(piece)
    await s.phone.hears("One.")
    s.agent.write("o.")
    await s.phone.hears("Two.")
    s.agent.finish(" \n")
    await eventually(lambda: len(s.phone.busy) == 2)
    commits = s.model.received("speech_text_buffer.commit")
    assert [commit["text"] for commit in commits] == ["One.", "Two."]
    assert commits[0]["speech_id"] != commits[1]["speech_id"]


async def test_a33_a34_messages_wait_for_the_user_and_go_as_lines_of_one_commit(scene):
    s = await scene()
    await s.model.hear("Hello.")
    task = await s.agent.task()
    await s.model.hear(Turn("And", transcript="lost"))
    await eventually(lambda: s.gateway.desk._sessions[task.npcid][0].gate.interruptions == 2)
    task.report("Unspoken.")
    task.report("Looking.", speak=True)
    s.agent.finish("Found.")
    await stays(lambda: not s.model.spoken)
    await s.model.hear(Turn("", transcript="failed"))
    await s.phone.hears("Found.")
    assert s.model.spoken == ["Looking.\nFound."]


async def test_a34_a_commit_waits_for_the_audio_before_it_and_not_for_its_playback(scene):
    s = await scene(sim={"automatic": False})
    await s.model.hear("Hello.")
    s.agent.write("One. ")
    await s.model.expect("speech_text_buffer.commit")
    await s.model.emit("response.output_audio.started", response_id="r1", tts_type="chat_tts_text")
    await s.model.send_audio(level(3000, 8))
    s.agent.finish("Two.")
    await stays(lambda: s.model.spoken == ["One."])
    await s.model.emit("response.output_audio.done", response_id="r1")
    assert (await s.model.expect("speech_text_buffer.commit"))["text"] == "Two."
    assert not s.phone.of(End)


async def test_a34_a_commit_that_is_never_voiced_is_tried_once_more(scene):
    s = await scene(sim={"automatic": False}, tasks={"response_timeout_ms": 100})
    await s.model.hear("Hello.")
    s.agent.finish("Lost.")
    await eventually(lambda: s.phone.failures)
    assert s.model.spoken == ["Lost.", "Lost."]


async def test_a35_speech_steers_the_task_and_what_it_never_read_is_the_next_request(scene):
    s = await scene()
    await s.model.hear("Book a table.")
    first = await s.agent.task()
    await s.model.hear(Turn("", transcript="failed"))
    await s.model.hear("For two.")
    assert await first.next_message() == "For two."
    await s.model.hear("And a taxi.")
    await eventually(lambda: len(s.phone.prompts) == 3)
    s.agent.finish("Booked.")
    second = await s.agent.task(2)
    assert (first.history, second.input) == ([], "And a taxi.")
    assert second.history == [Message("user", "Book a table."), Message("model", "Booked.")]
    s.agent.finish("Ordered.")
    await s.phone.hears("Ordered.")
    assert s.phone.busy == [(first.id, True), (first.id, False), (second.id, True), (second.id, False)]


async def test_barge_in_drops_the_rest_of_an_answer(scene):
    s = await scene(sim={"timing": Timing(speech_text=0, lead_in=0, speed=1)})
    await s.model.hear("A story.")
    s.agent.write("Once upon a time there was a very long sentence indeed, and it went on. ")
    await eventually(lambda: sum(any(event.pcm) for event in s.phone.of(Audio)) > 25)
    s.agent.finish("Never heard.")
    await eventually(lambda: not s.gateway.desk._jobs)
    await s.model.hear("Stop.")
    task = await s.agent.task(2)
    s.agent.finish("Fine.")
    await s.phone.hears("Fine.")
    assert "Never heard." not in "".join(s.model.spoken)
    assert [(m.role, m.interrupted) for m in task.history] == [("user", False), ("model", True)]


@pytest.mark.parametrize("mode", ["manual", "vad"])
async def test_a_turn_lasts_until_the_whole_answer_is_out(scene, speech, mode):
    s = await scene(Turn("Hello.", OWN), mode=mode)
    turn = await s.phone.call.start_turn()
    await s.phone.call.send_audio(speech + silence(1) * (mode == "vad"))
    if mode == "manual":
        await s.phone.call.end_turn()
    s.agent.write("One. ")
    await eventually(lambda: s.phone.said)
    await stays(lambda: not s.phone.of(End), 0.3)
    s.agent.finish("Two.")
    await s.phone.hears("Two.")
    assert [(type(e), e.task) for e in s.phone.of(Text | End)] == [(Text, turn), (Text, turn), (End, turn)]
    assert (s.phone.said, s.agent.tasks[0].input) == ("One. Two.", "Hello.")


async def test_typed_text_reaches_the_agent_on_an_engine_that_reads_none(scene):
    s = await scene(mode="manual")
    await s.phone.call.send_text("Ping")
    s.agent.finish("Pong.")
    await s.phone.hears("Pong.")
    silent = await s.phone.call.send_text("Hush")
    s.agent.finish()
    await eventually(lambda: End(task=silent) in s.phone.events)
    assert [task.input for task in s.agent.tasks] == ["Ping", "Hush"] and not s.phone.failures


@pytest.mark.parametrize("mode", ["duplex", "manual", "vad"])
async def test_a_cascade_is_a_shell_without_its_model(serve, stack, speech, mode):
    gateway = await serve(parrot("Good day.", model=None), agent=echo)
    phone = await Phone.place(stack, gateway, await new_token(gateway), mode=mode)
    await phone.call.send_audio(speech + silence(1))
    if mode == "manual":
        await phone.call.end_turn()
    await phone.hears("You said Good day.")
    assert seconds_at(phone.events, VOICE) == pytest.approx(0.4, abs=0.02)
    assert [type(event) for event in phone.of(Delegation | End)] == [Delegation, Delegation, End]


@pytest.mark.parametrize("fault", ["raises", "hangs"])
async def test_an_agent_that_fails_ends_only_its_task(scene, fault):
    async def agent(task):
        if task.input == "Break." and fault == "hangs":
            await asyncio.Event().wait()
        return {"Again.": "Fine."}[task.input]

    s = await scene(agent=agent, tasks={"timeout_s": 0.5, "failed_announcement": "Oops."})
    await s.model.hear("Break.")
    await s.phone.hears("Oops.")
    await s.model.hear("Again.")
    await s.phone.hears("Fine.")
    assert not s.phone.failures


async def test_the_task_has_the_picture_and_the_devices_tools(scene):
    def lamp(on: bool):
        """Switch the lamp."""
        return f"lit={on}"

    jpeg = b"\xff\xd8\xff\xe0 a picture \xff\xd9"
    s = await scene(Turn("Look."), tools=[lamp])
    await s.phone.call.send_image(jpeg)
    await s.phone.call.send_audio(tone(0.1))
    task = await s.agent.task()
    assert task.image == jpeg and "lit=True" in await task.tools.call("lamp", '{"on": true}')
    await s.phone.hang_up()
    assert task.image is None and not task.tools.specs()


async def test_a49_what_the_agent_says_after_a_hang_up_opens_the_next_call_once(scene):
    s = await scene()
    await s.model.hear("Slow one.")
    s.agent.write("Wait. The ans")
    await s.phone.hears("Wait.")
    await s.phone.hang_up()
    s.agent.finish("wer is 4.")
    await eventually(lambda: not s.gateway.desk._jobs)
    await s.dial()
    await s.phone.hears("4.")
    assert s.model.spoken == ["The answer is 4."]
    await s.phone.hang_up()
    await s.dial()
    await stays(lambda: not s.model.spoken, 0.8)


async def test_an_answer_that_no_one_heard_is_kept(scene):
    s = await scene(sim={"automatic": False})
    await s.model.hear("Quick one.")
    s.agent.finish("Four.")
    await s.model.expect("speech_text_buffer.commit")
    await s.phone.hang_up()
    await s.dial()
    assert (await s.model.expect("speech_text_buffer.commit"))["text"] == "Four."


async def test_an_engine_that_cannot_serve_a_mode_says_so(serve, monkeypatch):
    engine = parrot(model=None)
    with pytest.raises(ConfigError, match="calls tools"):
        await serve(engine, agent=Puppet().run, profile="voice")
    monkeypatch.setattr(type(engine), "relays", False)
    with pytest.raises(ConfigError, match="speech shell"):
        await serve(engine, agent=Puppet().run)


async def test_a_leftover_with_no_word_in_it_is_not_kept_for_the_next_call(scene):
    s = await scene()
    await s.model.hear("Quick one.")
    s.agent.write("Four. ")
    await s.phone.hears("Four.")
    await s.phone.hang_up()
    s.agent.finish("🙂")
    await eventually(lambda: not s.gateway.desk._jobs)
    await s.dial()
    await stays(lambda: not s.model.spoken, 0.8)
