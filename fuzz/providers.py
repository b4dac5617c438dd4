"""The translators of providers' events. A call may end for a reason, and an adapter raise `ProviderError`."""

import asyncio
import struct
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import suppress
from random import Random
from typing import Any

from fuzz.mutation import mutate, mutate_json, mutate_value, story
from fuzz.wires import MESSAGES, Provider, Wires, round_trip
from talkover._core import encode_protobuf
from talkover.client import Connection
from talkover.engines.doubao.asr import StreamingAsr
from talkover.engines.doubao.client import Doubao
from talkover.engines.doubao.envelope import SERVER_AUDIO, SERVER_JSON, Frame
from talkover.engines.doubao.errors import SUCCESS
from talkover.engines.doubao.tts import SeedTts, SeedTtsConfig
from talkover.engines.openai.realtime.wire import TRANSCRIPT
from talkover.errors import ProviderError
from talkover.frames import FrameType
from talkover.stream import TEXT, Chunk, pcm_mime
from talkover.stream.chunk import Transformer

_PCM = b"\x10" * 641
_USAGE = {"input_tokens": 1, "output_tokens": 2}
_IDS = {"question_id": "q", "reply_id": "r"}
_DIALOGUE = [
    (450, _IDS),
    (451, {"results": [{"text": "a", "alternatives": [{"text": "b"}]}]}),
    (459, _IDS),
    (550, {"content": "A. B", **_IDS}),
    (350, {"tts_type": "default", **_IDS}),
    (352, _PCM),
    (351, _IDS),
    (559, _IDS),
    (359, _IDS),
    (154, {"usage": _USAGE}),
]
_TTS = [(350, {}), (352, _PCM), (351, {}), (154, {"usage": _USAGE}), (152, {"status_code": SUCCESS})]
_ASR = [
    {"result": {"utterances": [{"text": "a", "start_time": 0, "end_time": 9, "definite": done}]}}
    for done in (False, True)
]
_LINES = [{"code": 0, "data": "QUJD"}, {"code": SUCCESS, "message": "OK"}]
_BILL = {"1": {"5": {"1": {"1": "input_tokens", "2": 1.5}, "2": 80}}}
_TRANSLATE = [
    *({"2": event, "4": "A. B"} for event in (650, 651, 652, 653, 654, 655)),
    *({"1": {"3": SUCCESS}, "2": event, "3": "\x10" * 641} for event in (350, 352, 351)),
    {"2": 154, **_BILL},
    {"2": 152},
]
_ITEM = {"response_id": "r", "item_id": "i"}
_DONE = {
    "id": "r",
    "status": "completed",
    "usage": _USAGE,
    "output": [{"status": "completed", "call_id": "c", "name": "f", "arguments": '{"a":1}'}],
}
_ERROR = {"error": {"type": "server_error", "code": "c", "message": "m", "event_id": "respond"}}
OPENAI = [
    *({"type": f"input_audio_buffer.{step}", "item_id": "q"} for step in ("speech_started", "committed")),
    {"type": TRANSCRIPT + "delta", "item_id": "q", "delta": "a"},
    {"type": TRANSCRIPT + "completed", "item_id": "q", "transcript": "ab"},
    {"type": "response.created", "response": {"id": "r"}},
    {"type": "response.content_part.added", **_ITEM},
    {"type": "response.output_audio_transcript.delta", "delta": "A. B", **_ITEM},
    {"type": "response.output_audio.delta", "delta": "QUJD" * 80, **_ITEM},
    {"type": "response.output_audio.done", **_ITEM},
    {"type": "response.output_audio_transcript.done", "transcript": "A. B.", **_ITEM},
    {"type": "response.done", "response": _DONE},
    {"type": "response.done", "response": {"id": "r", "status": "failed", "status_details": _ERROR}},
    {"type": TRANSCRIPT + "failed", "item_id": "q"},
    {"type": "error", **_ERROR},
    {"type": "session.created"},
]
_TURN = [
    (FrameType.AUDIO, bytes(640)),
    (FrameType.TEXT, "Hi."),
    (FrameType.SPEAK, "Hi."),
    (FrameType.END, ""),
]


def _seldom(random: Random, message: bytes) -> bytes:
    """A broken frame ends its session, and most sessions should get further."""
    return mutate(random, [message]) if random.random() < 0.02 else message


def _event(number: int, body: bytes = b"{}") -> bytes:
    return Frame(SERVER_AUDIO if number == 352 else SERVER_JSON, body, number, "id").encode()


def _events(random: Random, seeds: list[tuple[int, Any]]) -> Iterator[bytes]:
    for number, body in story(random, seeds, MESSAGES):
        payload = mutate(random, [body]) if isinstance(body, bytes) else mutate_json(random, [body])
        yield _seldom(random, _event(random.randrange(600) if random.random() < 0.02 else number, payload))


def _protobuf(value: Any) -> int | bytes:
    """An object's keys are its field numbers."""
    if isinstance(value, dict):
        fields = [(int(key), inner) for key, inner in value.items() if key]
        fixed = [bytes([n << 3 | 5]) + struct.pack("<f", 1.5) for n, v in fields if isinstance(v, float)]
        plain = [(n, _protobuf(v)) for n, v in fields if not isinstance(v, float)]
        return encode_protobuf(plain) + b"".join(fixed)
    return value % 2**63 if isinstance(value, int) else str(value).encode()


async def _converse(random: Random, device: Connection, provider: Provider, events: Iterable[bytes]) -> None:
    """The device begins and ends turns meanwhile."""
    turn = 0
    for event in events:
        if random.random() < 0.25:
            turn += random.random() < 0.3
            await device.send(*random.choice(_TURN), task=f"turn{turn:04}")
        await round_trip(device)
        provider.send(event)


async def dialogue(random: Random, wires: Wires) -> None:
    async with wires.call("doubao-dialogue", random.choice(["duplex", "manual", "vad"])) as (
        device,
        provider,
    ):
        await _open_session(provider)
        await _converse(random, device, provider, _events(random, _DIALOGUE))


async def translate(random: Random, wires: Wires) -> None:
    async with wires.call("doubao-translate", random.choice(["duplex", "manual"])) as (device, provider):
        await provider.asked()
        provider.send(encode_protobuf([(2, 150)]))
        seeds = story(random, _TRANSLATE, MESSAGES)
        values = (mutate_value(random, [seed]) if random.random() < 0.2 else seed for seed in seeds)
        messages = (_protobuf(value) for value in values if isinstance(value, dict))
        await _converse(random, device, provider, (_seldom(random, message) for message in messages))


async def open_openai(provider: Provider) -> None:
    provider.send(b'{"type":"session.created"}')
    await provider.asked()
    provider.send(b'{"type":"session.updated"}')


async def openai(random: Random, wires: Wires) -> None:
    async with wires.call("openai-realtime", random.choice(["duplex", "manual", "vad"])) as (
        device,
        provider,
    ):
        await open_openai(provider)
        events = (mutate_json(random, [seed]) for seed in story(random, OPENAI, MESSAGES))
        await _converse(random, device, provider, events)


async def _open_session(provider: Provider) -> None:
    await provider.asked()
    for number in (50, 150):
        provider.send(_event(number))
        await asyncio.sleep(0.002)  # TTS asks for the session only once it has its connection


async def _run(adapter: Transformer, part: bytes | str, mime: str) -> None:
    """Every route that an adapter ends has begun, and its text is text."""

    async def source() -> AsyncIterator[Chunk]:
        yield Chunk("in", "user" if isinstance(part, bytes) else "model", None, part, mime, True, True)

    begun = set()
    with suppress(ProviderError):
        async for chunk in adapter.transform(source()):
            begun |= {chunk.stream_id} if chunk.bos else set()
            assert chunk.stream_id in begun and isinstance(chunk.part, str | bytes | None), chunk
        assert begun


async def asr(random: Random, wires: Wires) -> None:
    adapter = StreamingAsr(Doubao(base_url=wires.url))
    running = asyncio.create_task(_run(adapter, bytes(640), pcm_mime(16_000)))
    await (provider := await wires.answer()).asked()
    for left in reversed(range(random.randint(1, 8))):
        frame = Frame(SERVER_JSON, mutate_json(random, _ASR), sequence=left or -1, last=not left)
        provider.send(_seldom(random, frame.encode()))
    provider.writer.close()
    await running


async def tts(random: Random, wires: Wires) -> None:
    config = SeedTtsConfig(
        transport=random.choice(["websocket", "http"]), format=random.choice(["pcm", "opus", "ogg"])
    )
    running = asyncio.create_task(_run(SeedTts(Doubao(base_url=wires.url), "voice", config), "Hi.", TEXT))
    provider = await wires.answer()
    if config.transport == "http":
        lines = [mutate_json(random, [seed]) for seed in story(random, _LINES, 2)]
        provider.writer.write(_seldom(random, b"HTTP/1.1 200 OK\r\n\r\n") + b"\n".join(lines))
    else:
        await _open_session(provider)
        for event in _events(random, _TTS):
            provider.send(event)
    provider.writer.write_eof()
    await running


TARGETS = (dialogue, translate, openai, asr, tts)
