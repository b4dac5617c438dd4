"""The main job, from an installed talkover: `python -I tests/installed.py`."""

import asyncio
import os
import re
import signal
import sys
import tempfile
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

import httpx

import talkover
from talkover.client import Text, connect
from talkover.session.liaison.trigger import TRIGGER_WORDS, load_trigger
from talkover.testing import Call, DuplexSimulator, Reply, Timing, Turn, silence, tone

SPEECH = Path(__file__).parent.absolute() / "data" / "capital.wav"
COMMAND = Path(sys.executable).with_name("talkover")
RUNTIMES = ("ctranslate2", "huggingface_hub", "onnxruntime", "piper", "torch", "xllamacpp")
SERVE = ("serve", "--port", "0", "--tcp-port", "0", "--engine", "doubao-duplex", "--engine-url")


def check_the_package():
    folder = Path(talkover.__file__).parent
    assert folder.is_relative_to(sys.prefix), f"{folder} is not in this environment"
    assert "cp311-abi3" in distribution("talkover").read_text("WHEEL")
    assert (folder / "py.typed").exists() and (folder / "_core.pyi").exists()
    if sys.platform == "linux":
        assert b"\0.symtab\0" not in (folder / "_core.abi3.so").read_bytes(), "the extension is not stripped"
    assert not [name for name in RUNTIMES if find_spec(name)]


@asynccontextmanager
async def running(*arguments, until):
    """Gives what the command printed up to `until`. Ctrl-C must then stop it cleanly."""
    process = await asyncio.create_subprocess_exec(COMMAND, *arguments, stdout=PIPE)
    try:
        yield (await process.stdout.readuntil(until)).decode()
    finally:
        process.send_signal(signal.SIGINT)
        await process.communicate()
    assert process.returncode == 0


async def run(*arguments):
    process = await asyncio.create_subprocess_exec(COMMAND, *arguments)
    assert await process.wait() == 0


def find(pattern, text):
    return re.search(pattern, text)[1]


def token(greeting):
    return find(r"#token=(\S+)", Path(find("link in (.+)", greeting)).read_text())


async def check_the_page_and_a_call():
    async with running("simulate", "--port", "0", until=b"Faults") as directions:
        provider = find(r"(ws://\S+)", directions)
        await run("doctor", *SERVE[1:], provider, "--dial")
        async with running(*SERVE, provider, until=b"REST") as greeting:
            async with httpx.AsyncClient(base_url=find(r"(http://[^/]+)", greeting), trust_env=False) as http:
                assert "page/app.js" in (await http.get("/")).text
                assert "export " in (await http.get("/talkover.js")).text
                # It reads a table that the migrations made.
                assert (await http.get("/readyz")).status_code == 200
            access = ("--url", find(r"(ws://\S+)", greeting), "--token", token(greeting))
            await run("talk", *access, "--wav", SPEECH, "--save", "reply.wav")
    assert Path("reply.wav").stat().st_size > 8000


async def check_the_trigger():
    Path("booking.py").write_text("async def agent(task):\n    return 'Table 7.'\n")
    delegation = Reply(calls=[Call("realtime_delegation", {"input": "Book a table."})], then="On it.")
    script = [Turn("Book a table.", delegation), Turn(TRIGGER_WORDS, "It is booked.")]
    async with (
        DuplexSimulator(script, timing=Timing.quick()) as simulator,
        running(
            *SERVE, simulator.url, "--profile", "voice", "--agent", "booking:agent", until=b"REST"
        ) as said,
        connect(find(r"(tcp://\S+)", said), token(said)) as call,
    ):
        await call.send_audio(tone(0.1) + silence(0.1))
        async for event in call:
            if isinstance(event, Text) and "booked" in event.text:
                break
        assert load_trigger(None) in (await simulator.session()).audio


async def main():
    check_the_package()
    async with asyncio.timeout(300):
        await check_the_page_and_a_call()
        await check_the_trigger()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name in [name for name in os.environ if name.startswith("TALKOVER_")]:
            del os.environ[name]
        os.environ.update(TALKOVER_DATA_DIR=scratch, DUPLEX_API_KEY="anything")
        asyncio.run(main())
    print(f"talkover works on Python {sys.version.split()[0]}")
