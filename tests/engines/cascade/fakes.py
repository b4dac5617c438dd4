"""Stages, tools and a session that a test can look into. Voice detection is the real one."""

import asyncio
from contextlib import asynccontextmanager

from talkover.engines.base import Brief, Message, ToolSpec
from talkover.engines.cascade import Cascade, Stages
from talkover.stream import TEXT, Chunk, pcm_mime
from tests.models import recording

SPEECH = recording("capital")
VOICE_RATE = 8000


def silence(ms):
    return bytes(32 * ms)


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.002)


async def settle():
    """Let stages that do no I/O run as far as they can."""
    for _ in range(100):
        await asyncio.sleep(0)


class Recognizer:
    """Hears `words 1`, `words 2` and so on: one more at each pause, or end, that follows new audio."""

    def __init__(self):
        self.audio = []
        self.count = 0
        self.gate = asyncio.Event()
        self.gate.set()

    async def transform(self, source):
        self.audio.append(audio := bytearray())
        heard = 0
        async for chunk in source:
            if chunk.part:
                audio += chunk.part
            elif not chunk.bos:
                if len(audio) > heard:
                    heard, self.count = len(audio), self.count + 1
                    text = f"words {self.count}"
                await self.gate.wait()
                yield Chunk("t", "user", "transcript", text, TEXT, eos=chunk.eos)


class Model:
    """Plays `script`: text is said, an exception raised, and a function awaited with the brief."""

    def __init__(self, *script):
        self.script = script or ("Hello", ", you. ", "Bye.")
        self.asked, self.briefs = [], []
        self.running = 0

    def briefed(self, brief):
        self.briefs.append(brief)
        return self

    async def transform(self, source):
        brief = self.briefs[-1]
        self.asked += [chunk.part async for chunk in source]
        self.running += 1
        try:
            for step in self.script:
                if isinstance(step, Exception):
                    raise step
                if isinstance(step, str):
                    yield Chunk("m", "model", "assistant", step, TEXT)
                else:
                    await step(brief)
        finally:
            self.running -= 1


async def forever(brief):
    await asyncio.Event().wait()


class Voice:
    """Its audio is the text as UTF-16, and then `seconds` of silence."""

    def __init__(self, seconds=0):
        self.seconds = seconds
        self.asked = []

    async def transform(self, source):
        async for chunk in source:
            self.asked.append(chunk.part)
            for pcm in (chunk.part.encode("utf-16-le"), bytes(2 * VOICE_RATE * self.seconds)):
                yield Chunk("v", "model", "assistant", pcm, pcm_mime(VOICE_RATE))


class Broken:
    async def transform(self, source):
        async for _ in source:
            raise OSError("secret words")
        yield


class Tools:
    """No call returns before `together` of them have begun."""

    def __init__(self, *names, together=1):
        self.names = list(names)
        self.called = []
        self.barrier = asyncio.Barrier(together)

    def specs(self):
        return [ToolSpec(name, "A tool.", {"type": "object"}) for name in self.names]

    async def call(self, name, arguments):
        self.called.append((name, arguments))
        await self.barrier.wait()
        return f"{name} done"


class Session:
    """The line and the listener of one conversation."""

    def __init__(self, **brief):
        self.brief = Brief(**{"call_id": "call", "history": [], "tools": Tools(), **brief})
        self.chunks, self.errors, self.closed = [], [], []
        self.on_error, self.on_closed = self.errors.append, self.closed.append

    def tap(self, on_mic):
        self.on_mic = on_mic

    def on_chunk(self, chunk):
        self.chunks.append(chunk)
        if chunk.label == "transcript" and chunk.eos and chunk.part:
            self.brief.history.append(Message("user", chunk.part))

    async def speak(self, pcm):
        for at in range(0, len(pcm), 640):
            self.on_mic(pcm[at : at + 640])
            await asyncio.sleep(0)
        await settle()

    def ends(self, label):
        return [chunk for chunk in self.chunks if chunk.label == label and chunk.eos]

    def heard(self):
        return [chunk.part for chunk in self.ends("transcript")]

    def replies(self):
        """The text of each reply."""
        texts = {}
        for chunk in self.chunks:
            if chunk.label == "assistant":
                texts.setdefault(chunk.stream_id, []).append(chunk.part if chunk.mime == TEXT else "")
        return ["".join(parts) for parts in texts.values()]

    async def answered(self, count=1):
        await until(lambda: len(self.ends("assistant")) >= count)

    def check_routes(self):
        """S1: at most one BOS, which comes first, and nothing after an EOS."""
        seen, ended = set(), set()
        for chunk in self.chunks:
            assert chunk.stream_id not in ended
            assert chunk.bos != (chunk.stream_id in seen) or (chunk.error and chunk.part is None)
            seen.add(chunk.stream_id)
            if chunk.eos:
                ended.add(chunk.stream_id)


def cascade(**stages):
    return Cascade(Stages(**{"recognizer": Recognizer(), "model": Model(), "voice": Voice(), **stages}))


@asynccontextmanager
async def talking(engine, **brief):
    session = Session(**brief)
    session.conversation = engine.open(session, session.brief, session)
    await session.conversation.start()
    try:
        yield session
    finally:
        await session.conversation.aclose()
        await session.conversation.aclose()
    session.check_routes()
