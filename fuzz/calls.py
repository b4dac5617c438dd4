"""The device protocol's JSON and Doubao Duplex, through a real gateway. No input may crash a call."""

import asyncio
from random import Random

from fuzz.mutation import mutate, mutate_json
from fuzz.parsers import SCHEMA
from fuzz.wires import MESSAGES, Wires, round_trip
from talkover.frames import FrameType

_FRAMES = {
    FrameType.LISTEN: [{"state": "start", "interrupt": True}, {"state": "stop"}],
    FrameType.MCP: [
        {"type": "register", "data": {"services": {"f": {"description": "d", "parameters": SCHEMA}}}},
        {"type": "result", "data": {"call_id": "c", "result": {"on": True}}},
    ],
}
_IDS = {"response_id": "r", "question_id": "q", "item_id": "q"}
_HEARD = "conversation.item.input_audio_transcription."
_EVENTS = [
    *({"type": _HEARD + stage, "delta": "a", "transcript": "ab", **_IDS} for stage in ("started", "delta")),
    {"type": _HEARD + "completed", "transcript": "ab", **_IDS},
    {"type": _HEARD + "failed", "error": {"code": 1, "message": "m"}, **_IDS},
    *(
        {"type": f"response.output_text.{end}", "delta": "A.", "text": "A.", **_IDS}
        for end in ("delta", "done")
    ),
    *(
        {"type": f"response.output_audio.{stage}", "delta": "QUJD" * 8, "tts_type": "default", **_IDS}
        for stage in ("started", "delta", "done")
    ),
    {
        "type": "response.function_call_arguments.done",
        "items": [{"call_id": "c", "name": "f", "arguments": '{"a":1}'}],
        **_IDS,
    },
    {"type": "response.done", "response": {"usage": {"input_tokens": 1, "output_tokens": 2}}},
    {"type": "error", "error": {"code": "55000001", "message": "m"}},
]


async def messages(random: Random, wires: Wires) -> None:
    """LISTEN and MCP from the device, among events from the provider."""
    async with wires.call("doubao-duplex", random.choice(["duplex", "manual", "vad"])) as (device, provider):
        await provider.asked()
        provider.send(b'{"type":"session.created"}')
        for _ in range(MESSAGES):
            kind = random.choice(list(_FRAMES))
            await device.send(kind, mutate_json(random, _FRAMES[kind]).replace(b"##", b""), task="turn0001")
            await round_trip(device)
            provider.send(mutate_json(random, _EVENTS))


async def answer(random: Random, wires: Wires) -> None:
    """The provider's answer to the upgrade."""
    async with wires.call("doubao-duplex", "duplex") as (_, provider):
        refusal = b"HTTP/1.1 429 No\r\nX-Tt-Logid: 1\r\n\r\nbody"
        provider.writer.write(mutate(random, [*provider.protocol.data_to_send(), refusal]))
        await asyncio.sleep(0.002)


TARGETS = (messages, answer)
