"""A device server on loopback whose every frame is written by the test."""

import asyncio
from contextlib import asynccontextmanager

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from talkover import frames
from talkover.client import Frame
from talkover.frames import FrameParser, FrameType, encode_frame

GATE = '{"taskid": "duplex00", "type": "listen", "state": "start", "mode": "duplex"}'


class Device:
    """The server's end of one connection."""

    def __init__(self, read, write, abort):
        self._read, self.write, self.abort = read, write, abort
        self._parser = FrameParser()
        self._frames = []

    async def recv(self):
        """The next frame, or None at the end."""
        while not self._frames:
            try:
                data = await self._read()
            except (ConnectionClosed, ConnectionError):
                return None
            if not data:
                return None
            self._frames += self._parser.feed(data)
        return Frame(*self._frames.pop(0))

    async def until(self, type):
        """The frames up to and with the next of this type."""
        seen = [await self.recv()]
        while seen[-1].type != type:
            seen.append(await self.recv())
        return seen

    async def rest(self):
        return [frame async for frame in self]

    async def __aiter__(self):
        while frame := await self.recv():
            yield frame

    async def send(self, type, payload=b"", task=frames.DUPLEX_TASK):
        await self.write(encode_frame(type, task, 0, payload))

    async def accept(self):
        """Answer the AUTH, and return its payload."""
        auth = (await self.recv()).text
        if "input_audio_format:opus" in auth:
            self._parser = FrameParser("up", "opus")
        await self.send(FrameType.STATUS, frames.authenticated("ORG001abc", "any"), frames.CONNECTION_TASK)
        if "mode:duplex" in auth:
            await self.send(FrameType.LISTEN, GATE)
        return auth


@asynccontextmanager
async def scripted(script, scheme="tcp", ssl=None):
    """Yields a URL and the future of what `script(device)` returns. It hangs up when that does."""
    outcome = asyncio.get_running_loop().create_future()

    async def run(device):
        try:
            outcome.set_result(await script(device))
        except Exception as error:
            outcome.set_exception(error)

    async def on_stream(reader, writer):
        async def write(data):
            writer.write(data)

        await run(Device(lambda: reader.read(65536), write, writer.transport.abort))
        writer.close()

    async def on_websocket(socket):
        await run(Device(socket.recv, socket.send, socket.transport.abort))

    if scheme == "tcp":
        server = await asyncio.start_server(on_stream, "127.0.0.1", 0)
    else:
        server = await serve(on_websocket, "127.0.0.1", 0, ssl=ssl)
    async with server:
        yield f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}", outcome
