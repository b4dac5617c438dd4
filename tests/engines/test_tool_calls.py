"""Tool calls that meet an interruption, on both kinds of engine."""

import asyncio
import json

import pytest

from talkover.client import Audio, End, Text, ToolCall
from talkover.engines.cascade import ChatModel
from talkover.testing import Reply, Turn, tone
from tests.agents import Phone, command, short, stays
from tests.calls import eventually, new_token
from tests.engines.openai.server import HANG, calls, says, scripted
from tests.parrot import parrot


class Booking:
    def __init__(self):
        self.runs, self.go, self.returned = 0, asyncio.Event(), asyncio.Event()

    async def book(self, n: int = 0):
        """Book a table."""
        self.runs += 1
        await self.go.wait()
        self.returned.set()
        return "table 7"

    async def race(self, interrupt, first):
        """Interrupt 10 ms before or after the tool returns."""
        await eventually(lambda: self.runs)
        if first == "tool":
            self.go.set()
            await self.returned.wait()
            await asyncio.sleep(0.01)
        await interrupt()
        await asyncio.sleep(0.01)
        self.go.set()


@pytest.mark.parametrize("first", ["tool", "interruption"])
async def test_f12_on_duplex_one_execution_gives_one_result(serve_duplex, stack, first):
    booking = Booking()
    gateway, sim = await serve_duplex()
    await Phone.place(stack, gateway, await new_token(gateway), tools=[booking.book])
    model = await sim.session()
    await model.hear("Book.")
    result = asyncio.create_task(command(model, "book", "{}", "c1"))
    await booking.race(lambda: model.hear(Turn("Wait.", short("Yes?"))), first)
    assert "table 7" in str(await result)
    await stays(lambda: (booking.runs, len(model.received("conversation.item.create"))) == (1, 1), 0.2)


@pytest.mark.parametrize("first", ["tool", "interruption"])
async def test_f12_on_a_cascade_the_model_learns_what_was_done(serve, stack, first):
    async def interrupt():
        await phone.call.start_turn()

    booking = Booking()
    server = await stack.enter_async_context(scripted(calls("book"), [HANG]))
    gateway = await serve(parrot(model=ChatModel(server.chat)))
    phone = await Phone.place(stack, gateway, await new_token(gateway), mode="manual", tools=[booking.book])
    await phone.call.send_text("Book.")
    await booking.race(interrupt, first)
    await booking.returned.wait()
    await asyncio.sleep(0.2)
    server.answers = [says("Yes.")]
    await phone.call.send_text("Did you?")
    await phone.hears("Yes.")
    assert booking.runs == 1 and json.dumps(server.bodies[-1]["messages"]).count("table 7") == 1


@pytest.mark.parametrize("mode", ["duplex", "manual"])
async def test_f13_a_call_from_an_aborted_reply_never_reaches_the_device(serve_duplex, stack, mode):
    def unlock():
        """Open the door."""

    gateway, sim = await serve_duplex(Turn("Open.", Reply("Opening. " * 60, seconds=60)))
    phone = await Phone.place(stack, gateway, await new_token(gateway), mode=mode, tools=[unlock])
    model = await sim.session()
    await phone.call.send_audio(tone(0.1))
    if mode == "manual":
        await phone.call.end_turn()
    await eventually(lambda: any(any(event.pcm) for event in phone.of(Audio)))
    if mode == "manual":
        await phone.call.start_turn()
        await phone.call.send_audio(tone(0.02))
    else:
        await model.hear(Turn("No", transcript="lost"))
    await eventually(lambda: phone.of(End))
    seen = len(phone.of(Text))
    assert (await command(model, "unlock", "{}"))["kind"] == "rejected"
    await stays(lambda: not phone.of(ToolCall) and len(phone.of(Text)) == seen, 0.2)


async def test_a40_finished_calls_make_room_and_running_ones_fill_it(serve_duplex, stack):
    booking = Booking()
    gateway, sim = await serve_duplex(duplex={"max_command_calls": 1})
    await Phone.place(stack, gateway, await new_token(gateway), tools=[booking.book])
    model = await sim.session()
    running = asyncio.create_task(command(model, "book", "{}"))
    await eventually(lambda: booking.runs)
    assert (await command(model, "book", "{}"))["code"] == "capacity_exceeded"
    booking.go.set()
    assert await running == await command(model, "book", "{}")


async def test_a9_a_redial_knows_the_reply_that_is_still_playing(serve_duplex, stack):
    gateway, sim = await serve_duplex()
    await Phone.place(stack, gateway, await new_token(gateway))
    model = await sim.session()
    await model.hear("A story.")
    await model.say(Reply("Once upon a time.", seconds=6))
    await model.expire()
    assert (await sim.session()).history == [("user", "A story."), ("assistant", "Once upon a time.")]
