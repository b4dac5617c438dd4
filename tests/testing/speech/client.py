"""A bare client of the speech services."""

import json
import uuid
from contextlib import asynccontextmanager
from pathlib import Path

from websockets.asyncio.client import connect

from talkover.engines.doubao import envelope
from talkover.testing import Timing
from talkover.testing.speech.envelope import NUMBERS

FAST = Timing(created=0, closed=0, end_of_turn=0.2, reply=0, speech_text=0, call=0, speed=float("inf"))
VECTORS = json.loads((Path(__file__).parents[2] / "data/doubao-vectors.json").read_text(encoding="utf-8"))
GOLDEN = {each["name"]: bytes.fromhex(each["hex"]) for each in VECTORS["vectors"]}


class Client:
    def __init__(self, socket):
        self.socket, self.id = socket, ""

    async def send(self, name, body=None):
        await self.socket.send(envelope.event(NUMBERS[name], self.id, body))

    async def audio(self, data):
        await self.socket.send(envelope.Frame(envelope.CLIENT_AUDIO, data, 200, self.id).encode())

    async def frame(self):
        return envelope.read(await self.socket.recv())

    async def until(self, *events):
        """The frames up to where all of `events` have come, or up to an error frame."""
        frames, wanted = [], set(events)
        while wanted and not (frames and frames[-1].code):
            frames.append(await self.frame())
            wanted.discard(frames[-1].event)
        return frames

    async def start(self, body):
        """Start a session, and return the answer."""
        if not self.id:
            await self.send("StartConnection")
            await self.until(50)
        self.id = str(uuid.uuid4())
        await self.send("StartSession", body)
        return await self.frame()

    async def finish(self):
        await self.send("FinishSession")
        return await self.until(152)


@asynccontextmanager
async def dial(sim, resource=None, url=None):
    headers = {"X-Api-Key": "key", "X-Api-Resource-Id": resource or next(iter(sim.resources))}
    async with connect(url or sim.url, additional_headers=headers) as socket:
        yield Client(socket)


def audio_of(frames):
    return b"".join(frame.payload for frame in frames if frame.event == 352)
