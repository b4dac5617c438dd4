"""A xiaozhi device's JSON and its MCP answers, through a real gateway. No input may crash a call."""

import asyncio
from contextlib import suppress
from random import Random

import orjson
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from fuzz.mutation import mutate, mutate_json, story
from fuzz.parsers import SCHEMA
from fuzz.providers import OPENAI, open_openai
from fuzz.wires import MESSAGES, Provider, Wires
from talkover.fronts.xiaozhi.bootstrap import SOCKET_PATH

_HELLO = {"type": "hello", "version": 1, "features": {"mcp": True}, "audio_params": {"sample_rate": 16_000}}
_SAID = [
    {"type": "listen", "state": "detect", "text": "Hi."},
    {"type": "listen", "state": "start", "mode": "manual"},
    {"type": "listen", "state": "stop"},
    {"type": "listen", "state": "start", "mode": "auto"},
    {"type": "abort", "reason": "wake_word_detected"},
    {"type": "listen", "state": "start", "mode": "realtime"},
    {"type": "abort"},
    {"type": "listen", "state": "detect", "text": "Hi."},
    {"type": "mcp", "payload": {"id": 1, "result": {}}},
]
_RESULTS = {
    "initialize": {"capabilities": {"tools": {}}},
    "tools/list": {"tools": [{"name": "f", "description": "d", "inputSchema": SCHEMA}], "nextCursor": ""},
    "tools/call": {"content": [{"type": "text", "text": "true"}], "isError": False},
}


async def _provide(random: Random, wires: Wires) -> None:
    """A model that keeps calling the device's tool, on each session that the call opens."""

    async def talk(provider: Provider) -> None:
        await open_openai(provider)
        for event in story(random, OPENAI[:11], 10 * MESSAGES):
            provider.send(
                orjson.dumps(event).replace(b'"call_id":"c', b'"call_id":"%d' % random.getrandbits(30))
            )
            await asyncio.sleep(0.001)

    async with asyncio.TaskGroup() as sessions:
        while True:
            sessions.create_task(talk(await wires.answer()))


async def _serve_mcp(random: Random, device: ClientConnection) -> None:
    with suppress(ConnectionClosed):
        async for message in device:
            if isinstance(message, str) and (request := orjson.loads(message).get("payload")):
                if random.random() < 0.1:  # as the firmware writes it, with nothing escaped
                    answer = b'"error":{"message":"%s"}' % mutate(random, [b'no "f"'])
                else:
                    answer = b'"result":' + mutate_json(random, [_RESULTS[request["method"]]])
                await device.send(
                    b'{"type":"mcp","payload":{"id":%d,%s}}' % (request["id"], answer), text=True
                )


async def xiaozhi(random: Random, wires: Wires) -> None:
    gateway, devices = wires.gateway, wires.gateway.store.devices
    known = await devices.announce("02:00:00:00:00:01", "secret", "board", gateway.url, "127.0.0.1")
    if known.code:
        await devices.admit(known.code, gateway.keys.verify(wires.tokens["openai-realtime"]))
    url = f"ws://127.0.0.1:{gateway.port}{SOCKET_PATH}?authorization={gateway.keys.seal('device', known.id)}"
    async with connect(url, proxy=None, close_timeout=0) as device, asyncio.TaskGroup() as tasks:
        helpers = [tasks.create_task(_provide(random, wires)), tasks.create_task(_serve_mcp(random, device))]
        with suppress(ConnectionClosed):
            for seed in [_HELLO, *story(random, _SAID, MESSAGES)]:
                await device.send(mutate_json(random, [seed]), text=True)
                await (await device.ping())
                await asyncio.sleep(0.002)
        for helper in helpers:
            helper.cancel()


TARGETS = (xiaozhi,)
