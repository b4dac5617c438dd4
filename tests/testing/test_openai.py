import base64
import json
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from websockets.asyncio.client import connect

from talkover.testing import Call, OpenAIQuirks, OpenAISimulator, Reply, Turn, silence, tone
from tests.testing.speech.client import FAST


class Client:
    def __init__(self, socket):
        self.socket = socket

    async def send(self, type, **fields):
        await self.socket.send(json.dumps({"type": type, **fields}))

    async def speak(self):
        pcm = tone(0.3, 24_000) + silence(0.3, 24_000)
        await self.send("input_audio_buffer.append", audio=base64.b64encode(pcm).decode())

    async def until(self, *types):
        events = [json.loads(await self.socket.recv())]
        while events[-1]["type"] not in types:
            events.append(json.loads(await self.socket.recv()))
        return events

    async def done(self):
        return (await self.until("response.done"))[-1]["response"]


@asynccontextmanager
async def dial(sim, **session):
    async with connect(f"{sim.url}?model=m", additional_headers={"Authorization": "Bearer k"}) as socket:
        client = Client(socket)
        await client.send("session.update", session={"type": "realtime", **session})
        assert (await client.until("session.updated"))[0]["type"] == "session.created"
        yield client


async def test_a_call_is_answered_only_on_response_create():
    script = [Turn("Weather?", Reply(calls=[Call("weather", id="c")], then=lambda s: s.tool_results["c"]))]
    audio = {"input": {"transcription": {}}, "output": {"format": {"type": "audio/pcmu"}}}
    async with OpenAISimulator(script, timing=FAST) as sim, dial(sim, audio=audio) as client:
        await client.speak()
        assert (await client.done())["output"][0]["name"] == "weather"
        output = {"type": "function_call_output", "call_id": "c", "output": "Sunny"}
        await client.send("conversation.item.create", item=output)
        await client.send("response.create")
        events = await client.until("response.done")
    audio = [base64.b64decode(e["delta"]) for e in events if e["type"] == "response.output_audio.delta"]
    assert len(b"".join(audio)) == 0.3 * 8000
    assert sim.sessions[0].history == [("user", "Weather?"), ("assistant", "Sunny")]


async def test_speech_cancels_the_response():
    script = [Turn("One", Reply("Long", seconds=600)), Turn("Two", "Short")]
    async with OpenAISimulator(script, timing=replace(FAST, speed=20)) as sim, dial(sim) as client:
        await client.speak()
        await client.until("response.output_audio.delta")
        await client.speak()
        assert (await client.done())["status_details"] == {"type": "cancelled", "reason": "turn_detected"}
        assert (await client.done())["status"] == "completed"


@pytest.mark.parametrize(
    ("seconds", "ms", "rejects", "answer", "faults"),
    [
        (2.65, 2650, False, "conversation.item.truncated", 0),
        (2.65, 2651, False, "error", 1),
        (0, 0, False, "error", 1),
        (2.65, 100, True, "error", 0),
    ],
)
async def test_f11_truncation_is_checked(seconds, ms, rejects, answer, faults):
    script, quirks = [Turn("", Reply("Hi", seconds=seconds))], OpenAIQuirks(reject_truncate=rejects)
    async with OpenAISimulator(script, timing=FAST, quirks=quirks, strict=False) as sim, dial(sim) as client:
        await client.send("response.create")
        item_id = (await client.done())["output"][0]["id"]
        await client.send("conversation.item.truncate", item_id=item_id, content_index=0, audio_end_ms=ms)
        assert (await client.until("error", "conversation.item.truncated"))[-1]["type"] == answer
    assert len(sim.faults) == faults


@pytest.mark.parametrize(
    ("type", "fields", "faults"),
    [
        ("response.cancel", {}, 0),
        ("input_audio_buffer.commit", {}, 1),
        ("session.update", {"session": {"instructions": "x"}}, 1),
        ("session.update", {"session": {"type": "realtime", "voice": "marin"}}, 1),
        ("session.update", {"session": {"type": "realtime", "output_modalities": ["audio", "text"]}}, 1),
        ("conversation.item.create", {"item": {"type": "function_call_output", "call_id": "c"}}, 1),
    ],
)
async def test_an_error_names_its_event(type, fields, faults):
    manual = {"input": {"turn_detection": None}}
    async with OpenAISimulator(strict=False) as sim, dial(sim, audio=manual) as client:
        await client.send(type, event_id="mine", **fields)
        assert (await client.until("error"))[-1]["error"]["event_id"] == "mine"
    assert len(sim.faults) == faults


async def test_f18_it_can_hang_up_when_idle():
    async with OpenAISimulator(idle=5) as sim, dial(sim) as client:
        sim.clock.advance(5)
        await client.socket.wait_closed()
    assert client.socket.close_code == 1006
