"""A real gateway, whose every provider is a bare socket on loopback."""

import asyncio
import logging
import logging.handlers
import os
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress

from websockets.server import ServerProtocol

from talkover import frames
from talkover.client import Connection, dial
from talkover.engines import ENGINES
from talkover.errors import ProtocolError
from talkover.frames import FrameType
from talkover.server.config import load_settings
from talkover.server.gateway import Gateway

MESSAGES = 30
"""In one call."""
_ENGINES = ("doubao-duplex", "doubao-dialogue", "doubao-translate", "openai-realtime")


class Provider:
    """One connection. The answer to its upgrade goes out with the first `asked` or `send`."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer, self.protocol = reader, writer, ServerProtocol()

    async def asked(self) -> None:
        """Wait for the client's first message."""
        self._flush()
        await self.reader.read(1)

    def send(self, message: bytes) -> None:
        (self.protocol.send_text if message.startswith(b"{") else self.protocol.send_binary)(message)
        self._flush()

    def _flush(self) -> None:
        if not self.writer.is_closing():
            self.writer.writelines(self.protocol.data_to_send())


class Wires:
    gateway: Gateway
    url: str
    tokens: dict[str, str]
    """Of a character on each engine."""

    def __init__(self) -> None:
        self._dials: asyncio.Queue[Provider] = asyncio.Queue()
        self._providers: list[Provider] = []
        self._errors = logging.handlers.BufferingHandler(1000)
        self._errors.addFilter(lambda record: bool(record.exc_info))
        logging.basicConfig(handlers=[self._errors], force=True)

    def on_dial(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._providers.append(provider := Provider(reader, writer))
        self._dials.put_nowait(provider)

    async def answer(self) -> Provider:
        """The next connection, once its request has come."""
        while True:
            provider = await self._dials.get()
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                provider.protocol.receive_data(await provider.reader.readuntil(b"\r\n\r\n"))
                for request in provider.protocol.events_received():
                    provider.protocol.send_response(provider.protocol.accept(request))
                return provider

    @asynccontextmanager
    async def call(self, engine: str, mode: str) -> AsyncIterator[tuple[Connection, Provider]]:
        async with dial(self.gateway.tcp_url) as device:
            await device.send(FrameType.AUTH, f"{self.tokens[engine]}##mode:{mode}")
            if engine == "doubao-translate":  # which dials only for an utterance
                await device.send(FrameType.AUDIO, bytes(640), task="turn0000")
            with suppress(ProtocolError):  # the gateway may end the call, for a reason
                yield device, await self.answer()

    async def settle(self) -> None:
        """Wait for the calls to end, and raise what made one crash."""
        while self._providers or len(self.gateway.calls):
            while self._providers:
                self._providers.pop().writer.close()
            await asyncio.sleep(0.001)
        self._dials = asyncio.Queue()
        if self._errors.buffer:
            raise self._errors.buffer[0].exc_info[1]


@asynccontextmanager
async def open_wires() -> AsyncIterator[Wires]:
    os.environ.update(dict.fromkeys(("DUPLEX_API_KEY", "DOUBAO_API_KEY", "OPENAI_API_KEY"), "fuzz"))
    wires = Wires()
    with (
        closing(await asyncio.start_server(wires.on_dial, "127.0.0.1", 0)) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        wires.url = f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}/"
        tables = {ENGINES[name].section: {ENGINES[name].url_field: wires.url} for name in _ENGINES}
        places = {"host": "127.0.0.1", "port": 0, "tcp_port": 0, "data_dir": folder}
        settings = load_settings(
            engine=_ENGINES[0], database_url=f"sqlite:///{folder}/fuzz.db", **places, **tables
        )
        async with Gateway(settings) as gateway:
            create = gateway.store.characters.create
            wires.gateway = gateway
            wires.tokens = {name: gateway.keys.issue(await create(engine=name)) for name in _ENGINES}
            yield wires


async def round_trip(device: Connection) -> None:
    await device.send(FrameType.STATUS, frames.PING)
    while (await device.recv()).text != frames.PONG:
        pass
