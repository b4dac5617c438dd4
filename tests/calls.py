"""Small tools for tests that make calls."""

import asyncio
import ctypes
import socket
from contextlib import asynccontextmanager

import numpy as np

from talkover.client import Audio, End, Notice, Text
from talkover.frames import FrameParser, FrameType, encode_frame


async def new_token(gateway, **traits):
    return gateway.keys.issue(await gateway.store.characters.create(**traits))


async def until(call, kind=End, timeout=20):
    """The call's events up to and including the first of `kind`."""
    events = []
    async with asyncio.timeout(timeout):
        async for event in call:
            events.append(event)
            if isinstance(event, kind):
                return events
    raise AssertionError(f"the call closed after {without_audio(events)}")


def without_audio(events):
    return [event for event in events if not isinstance(event, Audio)]


def audio_of(events):
    return b"".join(event.pcm for event in events if isinstance(event, Audio))


def texts_of(events, kind=Text):
    return [event.text for event in events if isinstance(event, kind)]


def level(value, seconds, rate=24_000):
    """Audio that stays at one value, so that a reply can still be told from another after resampling."""
    return np.full(round(seconds * rate), value, np.int16).tobytes()


def seconds_at(events, value):
    """How much of the audio came from `level(value, ...)`."""
    return np.count_nonzero(abs(np.frombuffer(audio_of(events), np.int16) - value) < 20) / 16_000


async def until_true(call, condition, timeout=20):
    """The call's events until `condition` holds of their list."""
    events = []
    async with asyncio.timeout(timeout):
        while not condition(events):
            events.append(await call.recv())
    return events


async def so_far(call):
    """The events that come before the answer to a ping."""
    await call.ping()
    return (await until_true(call, lambda events: texts_of(events[-1:], Notice) == ["PONG"]))[:-1]


async def to_the_close(call):
    """The remaining events of a call, or frames of a connection."""
    async with asyncio.timeout(20):
        return [event async for event in call]


async def eventually(condition):
    async with asyncio.timeout(20):
        while not (result := condition()):
            await asyncio.sleep(0.005)
    return result


async def history_of(gateway, npcid):
    return [(m.role, m.text, m.interrupted) for m in (await gateway.store.load_call(npcid)).history]


@asynccontextmanager
async def bare_call_in_mid_reply(gateway):
    """A duplex call's socket, its parser, and the latest frames, which have the first sound."""
    loop, parser, frames = asyncio.get_running_loop(), FrameParser("down"), []
    auth = encode_frame(FrameType.AUTH, "00000000", 0, f"{await new_token(gateway)}##mode:duplex")
    with socket.create_connection(("127.0.0.1", gateway.tcp_port)) as device:
        device.sendall(auth)
        device.setblocking(False)
        while not any(kind == FrameType.AUDIO and any(pcm) for kind, _, _, pcm in frames):
            frames = parser.feed(await loop.sock_recv(device, 1 << 20))
        yield device, parser, frames


def holding_the_gil(device, seconds, send=b""):
    """What a socket has received by the end of a sleep in which no Python ran. A `PyDLL` keeps the GIL."""
    libc, room = ctypes.PyDLL(None), ctypes.create_string_buffer(1 << 20)
    libc.send(device.fileno(), send, len(send), 0)
    libc.usleep(round(seconds * 1e6))
    size = libc.recv(device.fileno(), room, len(room), 0)
    return room.raw[: max(size, 0)]


def as_audio(frames):
    return [Audio(pcm, task=task) for _, task, _, pcm in frames]
