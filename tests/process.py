"""The `talkover` command as a process of its own."""

import asyncio
import re
import sys
from asyncio.subprocess import PIPE, STDOUT
from contextlib import asynccontextmanager
from pathlib import Path


@asynccontextmanager
async def started(folder, *arguments):
    """Both of its outputs are on `stdout`."""
    command = [sys.executable, "-m", "talkover", *map(str, arguments)]
    process = await asyncio.create_subprocess_exec(*command, cwd=folder, stdout=PIPE, stderr=STDOUT)
    try:
        yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.communicate()


async def finished(folder, *arguments):
    """Its exit status and output."""
    async with started(folder, *arguments) as process:
        output = await process.stdout.read()
        return await process.wait(), output.decode()


async def ready(server):
    """Wait for `talkover serve` to greet, and give its TCP address and the token in its link."""
    output = ""
    while "REST" not in output:
        line = await server.stdout.readline()
        assert line, output
        output += line.decode()
    assert not re.search("#token|#grant", output), "a pipe may be a log"
    return re.search(r"tcp://\S+", output)[0], token_in(re.search("link in (.+)", output)[1])


def token_in(links):
    return re.search(r"#token=(\S+)", Path(links).read_text())[1]
