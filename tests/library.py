"""Tools for tests that call an adapter's `transform` against its simulator."""

import asyncio
from dataclasses import dataclass, replace

import numpy as np

from talkover.engines.doubao.ast import Ast, AstConfig
from talkover.engines.doubao.client import Doubao
from talkover.engines.doubao.dialogue import Dialogue, DialogueConfig
from talkover.engines.doubao.duplex import Duplex, DuplexConfig
from talkover.engines.openai.realtime import OpenAIRealtime, OpenAIRealtimeConfig
from talkover.stream import TEXT, Chunk
from talkover.testing import (
    AstSimulator,
    DialogueSimulator,
    DuplexSimulator,
    OpenAISimulator,
    Timing,
    silence,
    tone,
)

PCM = "audio/pcm"
VOICE = tone(0.2)
QUICK = replace(Timing.quick(), created=0, closed=0, end_of_turn=0.1, stale=0.02, speed=50)


def _dialogue(mode):
    return lambda url, output=None, **config: Dialogue(
        Doubao(base_url=url), DialogueConfig(**{"mode": mode, "paced": False} | config), output=output
    )


def _ast(mode):
    return lambda url, output=None, **config: Ast(
        Doubao(base_url=url), AstConfig(**{"mode": mode, "paced": False} | config), output=output
    )


def _with_tools(adapter, config):
    return lambda url, output=None, tools=None, **more: adapter(
        config(endpoint=url, **more), tools=tools, output=output
    )


@dataclass(frozen=True)
class Kind:
    simulator: type
    adapter: object
    turns: bool = False
    """The markers end an utterance, and not a pause."""
    rate: int = 24_000
    uplink_rate: int = 16_000


KINDS = {
    "duplex": Kind(DuplexSimulator, _with_tools(Duplex, DuplexConfig)),
    "dialogue": Kind(DialogueSimulator, _dialogue("realtime")),
    "dialogue-ptt": Kind(DialogueSimulator, _dialogue("push_to_talk"), turns=True),
    "dialogue-text": Kind(DialogueSimulator, _dialogue("text")),
    "openai": Kind(OpenAISimulator, _with_tools(OpenAIRealtime, OpenAIRealtimeConfig), uplink_rate=24_000),
    "ast": Kind(AstSimulator, _ast("realtime"), turns=True, rate=16_000),
    "ast-ptt": Kind(AstSimulator, _ast("push_to_talk"), turns=True, rate=16_000),
}


def bos(id="a"):
    return Chunk(id, "user", bos=True)


def eos(id="a", error=None):
    return Chunk(id, "user", eos=True, error=error)


def audio(part=VOICE, id="a", mime=PCM, **markers):
    return Chunk(id, "user", None, part, mime, **markers)


def text(part, id="t"):
    return Chunk(id, "user", None, part, TEXT)


def utterance(id="a"):
    """It ends for any adapter: with a pause, and with markers."""
    return [bos(id), audio(VOICE + silence(0.14), id), eos(id)]


class Session:
    """One call, with a source that the test feeds. `chunks` is all that has been read."""

    def __init__(self, adapter, **options):
        self.chunks = []
        self.taken = 0
        """Chunks that the adapter has read from the source."""
        self._input = asyncio.Queue()
        self.output = adapter.transform(self._source(), **options)

    async def _source(self):
        while (chunk := await self._input.get()) is not None:
            self.taken += 1
            yield chunk

    def send(self, *chunks):
        for chunk in chunks:
            self._input.put_nowait(chunk)

    async def until(self, condition):
        """Read up to the first chunk that fits."""
        async with asyncio.timeout(20):
            async for chunk in self.output:
                self.chunks.append(chunk)
                if condition(chunk):
                    return chunk
        raise AssertionError(f"the output ended after {self.chunks[-3:]}")

    async def finish(self):
        """End the input, and read the rest."""
        self.send(None)
        async with asyncio.timeout(20):
            async for chunk in self.output:
                self.chunks.append(chunk)
        check_markers(self.chunks)
        return self.chunks

    def unread(self):
        return list(self.output._outbox._chunks)


def is_speech(chunk):
    return chunk.label == "assistant" and isinstance(chunk.part, bytes)


def ends_speech(chunk):
    return chunk.eos and chunk.part is None and chunk.segment is not None


def speech_of(chunks):
    return b"".join(chunk.part for chunk in chunks if is_speech(chunk))


def samples_at(chunks, value):
    return int(np.count_nonzero(abs(np.frombuffer(speech_of(chunks), np.int16) - value) < 20))


def said(chunks):
    return "".join(c.part for c in chunks if c.label == "assistant" and isinstance(c.part, str))


def heard(chunks):
    return [c.part for c in chunks if c.label == "transcript" and c.eos and not c.error]


def errors(chunks):
    return [chunk for chunk in chunks if chunk.error]


def check_markers(chunks):
    """S1 and S2: each channel has one BOS, then data, then one EOS of its own or of its route."""
    open_, closed = set(), set()
    for chunk in chunks:
        if chunk.label is None:
            continue
        route, channel = (chunk.stream_id, None), (chunk.stream_id, chunk.mime)
        assert route not in closed and channel not in closed, f"{chunk} follows its EOS"
        assert chunk.eos or not chunk.error
        if chunk.bos:
            assert channel not in open_, f"{chunk} is a second BOS"
            open_.add(channel)
        assert channel in open_ or (chunk.eos and chunk.part is None), f"{chunk} has no BOS"
        if chunk.eos:
            closed.add(channel)
            open_ = {each for each in open_ if each != channel and (each[0], None) != channel}
    assert not open_, f"{open_} never ended"
