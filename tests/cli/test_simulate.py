import asyncio
import re
import signal
import sys
from types import SimpleNamespace

from talkover.testing import AsrSimulator
from tests.testing.client import dial
from tests.testing.speech import client as speech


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


async def test_it_simulates_the_service_that_is_named():
    command = ["-m", "talkover", "simulate", "doubao-asr", "--port", "0"]
    process = await asyncio.create_subprocess_exec(sys.executable, *command, stdout=asyncio.subprocess.PIPE)
    try:
        [url] = re.findall(r"ws://\S+", (await process.stdout.readuntil(b"Ctrl-C stops.\n")).decode())
        async with speech.dial(AsrSimulator, url=url) as client:
            await client.socket.send(speech.GOLDEN["asr_request_numbered"])
            assert (await client.frame()).body()["audio_info"] == {"duration": 0}
    finally:
        process.send_signal(signal.SIGINT)
    assert await process.wait() == 0
