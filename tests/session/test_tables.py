"""Every state of a turn against every event, as a device sees it, and the rule of one END_FRAME."""

import asyncio
from collections import Counter
from itertools import product
from random import Random

import pytest

from talkover.client import Audio, End, Listen, Notice, Prompt, Text
from talkover.frames import FrameType, encode_frame
from talkover.session.tables import MANUAL, VAD, Event, State
from talkover.testing import Reply, Turn, silence
from tests.calls import so_far, until_true
from tests.parrot import HANG, parrot

ENDLESS = f"Wait. {HANG} on."
A = b"turn000A"


def moves(task, speech):
    """The bytes of each thing that a device can do in a turn."""

    def frame(kind, payload=b"", task=task):
        return encode_frame(FrameType[kind], task, 0, payload)

    return {
        "start": frame("LISTEN", '{"state": "start"}'),
        "stop": frame("LISTEN", '{"state": "stop"}'),
        "quiet": frame("AUDIO", silence(0.06)),
        "speech": frame("AUDIO", speech),
        "pause": frame("AUDIO", silence(5.5)),
        "text": frame("TEXT", ENDLESS),
        "speak": frame("SPEAK", ENDLESS),
        "end": frame("END"),
        "other": frame("TEXT", task="turn000B") + frame("END", task="turn000B"),
    }


OPENERS = {"quiet": "...", "speech": "...", "pause": "...", "text": "...", "speak": "text ..."}

# For each state: the moves that reach it and their answer; then the answer to each move that has one.
# `...` means that the turn is left open, and so still owes its END_FRAME.
MANUAL_STATES = {
    "new": ("", "", OPENERS | {"end": "end"}),
    "recording": ("speech", "...", {"end": "prompt text ...", "other": "end"}),
    "typing": ("text", "...", {"end": "text ...", "other": "end"}),
    "answering": ("speak", "text ...", {"other": "end"}),
    "done": ("end", "end", OPENERS),
    "cut": ("speech other", "end", {}),
}
VAD_STATES = {
    "new": ("", "", {
        "start": "start ...", "quiet": "start ...", "pause": "start ...", "speech": "start detecting ...",
        "text": "...", "speak": "text ...",
    }),
    "listening": ("start", "start ...", {
        "start": "start ...", "stop": "stop end", "end": "stop end", "speech": "detecting ...",
        "speak": "text ...", "other": "end",
    }),
    "recording": ("speech", "start detecting ...", {
        "stop": "stop prompt text ...", "end": "stop prompt text ...", "pause": "stop prompt text ...",
        "other": "end",
    }),
    "typing": MANUAL_STATES["typing"],
    "answering": ("speech pause", "start detecting stop prompt text ...", {"other": "end"}),
    "done": ("start stop", "start stop end", {"start": "start ...", "text": "...", "speak": "text ..."}),
    "cut": ("text other", "end", {}),
}  # fmt: skip


def named(events):
    names = {Prompt: "prompt", Text: "text", End: "end"}
    ours = [event for event in events if event.task == A and not isinstance(event, Audio | Notice)]
    return [event.state if isinstance(event, Listen) else names[type(event)] for event in ours]


@pytest.mark.parametrize(("mode", "states"), [("manual", MANUAL_STATES), ("vad", VAD_STATES)])
async def test_every_state_against_every_move(serve, place, speech, mode, states):
    gateway = await serve(parrot(ENDLESS), vad_silence_ms=5000)
    data = moves(A, speech)

    async def check(state, move):
        path, arrival, answers = states[state]
        answer = answers.get(move, "..." if arrival.endswith("...") else "")
        call = await place(gateway, mode=mode)
        ending = "end" if answer.endswith("...") else ""
        for sent, expected in ((path, arrival), (move, answer), ("other", ending)):
            names = expected.removesuffix("...").split()
            await call.connection.write(b"".join(data[name] for name in sent.split()))
            events = await until_true(call, lambda events, names=names: len(named(events)) >= len(names))
            events += await so_far(call) + await so_far(call)
            assert named(events) == names, f"{move} in {state}, after {sent}"

    for state in states:
        await asyncio.gather(*(check(state, move) for move in data))


@pytest.mark.parametrize("table", [MANUAL, VAD], ids=["manual", "vad"])
def test_each_way_out_of_an_open_state_finishes_once_and_any_can_be_cancelled(table):
    over = {State.NEW, State.DONE, State.CUT}
    for state, event in product(table, Event):
        after, actions = table[state].get(event, (state, ()))
        assert after in table
        if state not in over:
            assert actions.count("finish") == (after in over), (state, event)
            assert event is not Event.CANCEL or after in over


SCRIPTS = {
    "manual": ["speech end", "start speech speech end", "quiet end", "end", "text end", "speak end", "say"],
    "vad": ["start speech pause quiet", "speech stop", "start quiet stop", "text end", "speak end", "say"],
}


@pytest.mark.parametrize("mode", SCRIPTS)
@pytest.mark.parametrize("engine", ["cascade", "duplex"])
async def test_every_turn_gets_one_end_frame_and_nothing_after_it(
    serve, serve_duplex, place, speech, mode, engine
):
    if engine == "cascade":
        gateway = await serve(parrot())
    else:
        gateway, sim = await serve_duplex()
        sim.next_turn = lambda _: Turn("Hello", Reply("Hi. Bye.", seconds=0.3))

    async def converse(seed):
        random, call = Random(seed), await place(gateway, mode=mode)
        opened, stragglers = [], b""
        for number in range(20):
            task = b"%08d" % (number + 1)
            data = moves(task, speech[:16_000]) | {"say": encode_frame(FrameType.SPEAK, task, 0, "Hi. Bye.")}
            script = random.choice(SCRIPTS[mode]).split()
            sent = random.choice([len(script), random.randint(1, len(script))])
            if mode == "vad" or script[:sent] != ["start"]:
                opened.append(task)
                late, stragglers = stragglers, data["end"] * (random.random() < 0.3)
            else:
                late = b""
            for piece in [data[script[0]], late, *(data[name] for name in script[1:sent])]:
                await call.connection.write(piece)
                await asyncio.sleep(random.choice([0, 0, 0.002, 0.02, 0.1]))
        last = await call.send_text("")
        events = await until_true(call, lambda events: events[-1:] == [End(task=last)])
        events += await so_far(call)
        assert Counter(e.task for e in events if isinstance(e, End)) == Counter([*opened, last]), seed
        assert all(isinstance(e, End) for e in {e.task: e for e in events}.values()), seed

    await asyncio.gather(*map(converse, range(8)))
