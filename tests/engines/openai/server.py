"""A chat server on loopback that plays a script."""

import asyncio
import json
import re
from contextlib import asynccontextmanager, suppress

from talkover.engines.openai.chat import Chat

DONE = b"data: [DONE]\n\n"
HANG = object()
"""In an answer: send nothing more, until the client leaves."""


def delta(**fields):
    return f"data: {json.dumps({'choices': [{'delta': fields}]}, ensure_ascii=False)}\n\n".encode()


def says(*texts):
    return [*(delta(content=text) for text in texts), DONE]


def calls(*names):
    """Parallel calls, with their arguments cut in two and interleaved."""
    heads = [{"id": f"id-{name}", "function": {"name": name, "arguments": '{"n":'}} for name in names]
    tails = [{"function": {"arguments": f"{index}}}"}} for index in range(len(names))]
    parts = [{"index": index, **part} for half in (heads, tails) for index, part in enumerate(half)]
    return [*(delta(tool_calls=[part]) for part in parts), DONE]


class Server:
    """Each answer is a list of writes, led by a status unless that is 200. The last one repeats."""

    def __init__(self, answers):
        self.answers = list(answers)
        self.heads, self.bodies = [], []
        self.left = asyncio.Event()

    async def serve(self, reader, writer):
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            head = (await reader.readuntil(b"\r\n\r\n")).decode()
            self.heads.append(head)
            length = int(re.search(r"content-length: (\d+)", head, re.IGNORECASE)[1])
            self.bodies.append(json.loads(await reader.readexactly(length)))
            answer = list(self.answers.pop(0) if len(self.answers) > 1 else self.answers[0])
            status = answer.pop(0) if isinstance(answer[0], int) else 200
            writer.write(b"HTTP/1.1 %d X\r\nconnection: close\r\n\r\n" % status)
            for part in answer:
                if part is HANG:
                    await reader.read()
                    self.left.set()
                else:
                    writer.write(part)
                    await writer.drain()
                    await asyncio.sleep(0)
        writer.close()


@asynccontextmanager
async def scripted(*answers, path="/v1", **options):
    """The server, with a client for it as `chat`."""
    script = Server(answers)
    async with await asyncio.start_server(script.serve, "127.0.0.1", 0) as server:
        script.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        script.chat = Chat(script.url + path, **options)
        try:
            yield script
        finally:
            await script.chat.aclose()
