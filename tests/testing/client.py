"""A plain Duplex client that shares no code with the engine."""

import asyncio
import base64
import json
import math
from contextlib import asynccontextmanager

from websockets.asyncio.client import connect

from talkover.testing import DuplexSimulator, Limits, Timing, silence, tone

KEY = {"X-Api-Key": "k"}
TRANSCRIPT = "conversation.item.input_audio_transcription."
AUDIO = "response.output_audio."
TEXT = "response.output_text."
UNPACED = Limits(burst=math.inf, gap=math.inf)


def simulator(*script, **options):
    """One that does not think, and lets a test send audio at any pace."""
    return DuplexSimulator(script, **{"timing": Timing.quick(), "limits": UNPACED, **options})


def create(output="pcm_s16le", dialog=None, **session):
    audio = {"input": {"format": {"type": "pcm", "rate": 16000}}}
    if output:
        audio["output"] = {"format": {"type": output, "rate": 24000}}
    extension = {"asr": {}, "tts": {}, "dialog": dialog or {}}
    return {"type": "session.create", "session": {"audio": audio, **session}, "extension": extension}


def item(text, **fields):
    return {**fields, "content": [{"type": "input_text", "text": text}]}


def of(events, type):
    return [event for event in events if event["type"] == type]


def audio_of(events):
    return b"".join(base64.b64decode(event["delta"]) for event in of(events, AUDIO + "delta"))


class Client:
    def __init__(self, socket):
        self.socket = socket

    async def send(self, type, **fields):
        await self.socket.send(json.dumps({"type": type, **fields}))

    async def stream(self, pcm):
        for at in range(0, len(pcm), 640):
            await self.send("input_audio_buffer.append", audio=base64.b64encode(pcm[at : at + 640]).decode())

    async def speak(self):
        await self.stream(tone(0.6) + silence(0.5))

    async def until(self, *types):
        """Every event until each of these types has come."""
        events = []
        async with asyncio.timeout(20):
            while not all(of(events, type) for type in types):
                events.append(json.loads(await self.socket.recv()))
        return events

    async def next(self, type):
        return (await self.until(type))[-1]

    async def reply(self):
        return await self.until(AUDIO + "done", TEXT + "done")

    async def drain(self):
        """Every event that the simulator sends before it answers a fresh request."""
        await self.send("conversation.item.retrieve")
        return (await self.until("conversation.item.retrieved"))[:-1]


@asynccontextmanager
async def dial(sim, setup=None, headers=KEY, **options):
    async with connect(sim.url, additional_headers=headers, proxy=None, max_queue=None, **options) as socket:
        client = Client(socket)
        if setup is not False:
            await client.send(**(setup or create()))
            client.created = await client.next("session.created")
        yield client


@asynccontextmanager
async def call(sim, *args, **options):
    """A connection that says goodbye properly."""
    async with dial(sim, *args, **options) as client:
        yield client
        await client.send("session.close")
        client.goodbye = await client.until("session.closed")
