"""The Python parsers that live in a call, reached through a real gateway. No input may crash a call."""

import asyncio
import logging
import logging.handlers
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from random import Random
from typing import NamedTuple

from websockets.server import ServerProtocol

from fuzz.mutation import mutate, mutate_json
from fuzz.parsers import SCHEMA
from talkover import frames
from talkover.client import Connection, dial
from talkover.errors import ProtocolError
from talkover.frames import FrameType
from talkover.server.config import load_settings
from talkover.server.gateway import Gateway

_MESSAGES = 30
"""In one call."""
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


class Wires(NamedTuple):
    gateway: Gateway
    token: str
    dials: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]]
    errors: logging.handlers.BufferingHandler


@asynccontextmanager
async def wires() -> AsyncIterator[Wires]:
    """A gateway whose provider is a bare socket."""
    os.environ["DUPLEX_API_KEY"] = "fuzz"
    errors = logging.handlers.BufferingHandler(1000)
    errors.addFilter(lambda record: bool(record.exc_info))
    logging.basicConfig(handlers=[errors], force=True)
    dials: asyncio.Queue[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = asyncio.Queue()
    provider = await asyncio.start_server(lambda *ends: dials.put_nowait(ends), "127.0.0.1", 0)
    url = f"ws://127.0.0.1:{provider.sockets[0].getsockname()[1]}/"
    with tempfile.TemporaryDirectory() as folder:
        places = {"host": "127.0.0.1", "port": 0, "tcp_port": 0, "data_dir": folder, "database_url": None}
        async with Gateway(load_settings(engine="doubao-duplex", engine_url=url, **places)) as gateway:
            yield Wires(gateway, gateway.keys.issue(await gateway.store.characters.create()), dials, errors)
    provider.close()


async def _round_trip(device: Connection) -> None:
    await device.send(FrameType.STATUS, frames.PING)
    while (await device.recv()).text != frames.PONG:
        pass


@asynccontextmanager
async def _call(
    wires: Wires, mode: str
) -> AsyncIterator[tuple[Connection, ServerProtocol, asyncio.StreamReader, asyncio.StreamWriter]]:
    async with dial(wires.gateway.tcp_url) as device:
        await device.send(FrameType.AUTH, f"{wires.token}##mode:{mode}")
        reader, writer = await wires.dials.get()
        provider = ServerProtocol()
        provider.receive_data(await reader.readuntil(b"\r\n\r\n"))
        provider.send_response(provider.accept(provider.events_received()[0]))
        with suppress(ProtocolError):  # the gateway may end the call, for a reason
            yield device, provider, reader, writer
    writer.close()
    while len(wires.gateway.calls):  # noqa: ASYNC110
        await asyncio.sleep(0.001)
    while not wires.dials.empty():
        wires.dials.get_nowait()[1].close()
    if wires.errors.buffer:
        raise wires.errors.buffer[0].exc_info[1]


async def messages(random: Random, wires: Wires) -> None:
    """LISTEN and MCP from the device, among events from the provider."""
    async with _call(wires, random.choice(["duplex", "manual", "vad"])) as (device, provider, reader, writer):
        writer.writelines(provider.data_to_send())
        await reader.read(1)  # the request for a session
        event = b'{"type":"session.created"}'
        for _ in range(_MESSAGES):
            provider.send_text(event)
            writer.writelines(provider.data_to_send())
            kind = random.choice(list(_FRAMES))
            await device.send(kind, mutate_json(random, _FRAMES[kind]).replace(b"##", b""), task="turn0001")
            await _round_trip(device)
            event = mutate_json(random, _EVENTS)


async def answer(random: Random, wires: Wires) -> None:
    """The provider's answer to the upgrade."""
    async with _call(wires, "duplex") as (_, provider, _, writer):
        head = b"".join(provider.data_to_send())
        writer.write(mutate(random, [head, b"HTTP/1.1 429 No\r\nX-Tt-Logid: 1\r\n\r\nbody"]))
        await asyncio.sleep(0.002)


TARGETS = (messages, answer)
