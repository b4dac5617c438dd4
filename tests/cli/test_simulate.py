import asyncio
import signal
import sys
from types import SimpleNamespace

from tests.testing.client import dial


async def test_it_says_how_to_use_it_and_prints_faults():
    command = ["-m", "talkover", "simulate", "--port", "0"]
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=asyncio.subprocess.PIPE)
    try:
        banner = (await process.stdout.readuntil(b"Ctrl-C stops.\n")).decode()
        _, rest = banner.split("DUPLEX_API_KEY=anything talkover serve --engine doubao-duplex --engine-url ")
        async with dial(SimpleNamespace(url=rest.split()[0])) as client:
            await client.send("response.create")
            await process.stdout.readuntil(b"fault refused: unknown event name:response.create")
    finally:
        process.send_signal(signal.SIGINT)
    assert await process.wait() == 0
