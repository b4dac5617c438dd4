"""Agents as users run them: the examples, the manual's snippets, and one that misbehaves."""

import asyncio
import re
import shutil
import signal
import sys
import time
from asyncio.subprocess import PIPE, STDOUT
from pathlib import Path

import numpy as np
import pytest

import talkover
from talkover.agent.task_config import TaskConfig
from talkover.agent.toolkit import Toolkit
from talkover.client import End, Prompt, connect
from talkover.session.liaison.trigger import TRIGGER_WORDS
from talkover.testing import Call, DuplexSimulator, Reply, Timing, Turn, silence
from tests.agents import command, delegating, from_the_block, short
from tests.calls import audio_of, level, texts_of, until, until_true
from tests.models import SMALL, recording, transcribe
from tests.process import finished, ready, started

ROOT = Path(__file__).parents[1]


@pytest.fixture
async def sim(stack, monkeypatch):
    """A simulator, and the settings that lead a gateway in another process to it."""
    script = [Turn(TRIGGER_WORDS, from_the_block)]
    sim = await stack.enter_async_context(DuplexSimulator(script, timing=Timing.quick()))
    settings = {"ENGINE": "doubao-duplex", "ENGINE_URL": sim.url, "PORT": "0", "TCP_PORT": "0"}
    for name, value in settings.items():
        monkeypatch.setenv(f"TALKOVER_{name}", value)
    monkeypatch.setenv("DUPLEX_API_KEY", "test-key")
    return sim


@pytest.mark.models
@pytest.mark.timeout(900)
async def test_the_speech_shell_example_answers_real_speech_on_the_local_engine(monkeypatch):
    settings = {"PORT": "0", "TCP_PORT": "0", "LOCAL__ASR_MODEL": SMALL.asr_model, "LOCAL__THREADS": "1"}
    for name, value in (settings | {"LOCAL__LLM_MODEL": "a shell loads none"}).items():
        monkeypatch.setenv(f"TALKOVER_{name}", value)
    script = ROOT / "examples" / "speech_shell" / "clock.py"
    server = await asyncio.create_subprocess_exec(sys.executable, script, stdout=PIPE, stderr=STDOUT)
    try:
        async with connect(*await ready(server)) as call:
            await call.send_audio(recording("capital") + silence(1), realtime=True)
            events = await until(call, timeout=120)
    finally:
        server.terminate()
        await server.communicate()
    assert "France" in texts_of(events, Prompt)[0] and "The time is" in " ".join(texts_of(events))
    assert "France" in await transcribe(audio_of(events))
    assert server.returncode == 0


async def test_the_frontend_agent_example_rings_after_an_amendment(sim):
    folder = ROOT / "examples" / "frontend_agent"
    async with started(folder, "serve", "--profile", "voice", "--agent", "timer:agent") as server:
        async with connect(*await ready(server)) as call:
            model = await sim.session()
            await model.hear(delegating("Set a timer for 5 minutes."))
            task_id = next(event.id for event in await until(call) if hasattr(event, "busy"))
            await command(model, "send_task_message", {"delegation_id": task_id, "message": "1 second"})
            await model.say(short("Changed."))
            await until_true(call, lambda events: "News: Your 1 second timer is up." in texts_of(events))
        await model.wait_closed()


async def test_an_agent_that_blocks_the_loop_leaves_no_hole_in_another_calls_reply(sim, tmp_path):
    source = "import time\nasync def agent(task):\n    time.sleep(2)\n    return 'Awake.'\n"
    (tmp_path / "blocks.py").write_text(source)
    flags = "--agent blocks:agent --interaction-mode frontend-agent"
    async with started(tmp_path, "serve", *flags.split()) as server:
        url, token = await ready(server)
        async with connect(url, token) as listener, connect(url, token) as asker:
            story, work = await sim.session(), await sim.session()
            await story.hear(Turn("A story.", Reply("Once upon a time.", audio=level(3000, 5))))
            events = await until_true(listener, lambda events: any(audio_of(events[-1:])))
            await work.hear(delegating("Block."))
            gaps, last = [], time.monotonic()
            while not isinstance(events[-1], End):
                events.append(await listener.recv())
                gaps.append(-last + (last := time.monotonic()))
            await until_true(asker, lambda events: "Awake." in texts_of(events))
        await asyncio.gather(story.wait_closed(), work.wait_closed())
    loud = np.flatnonzero(np.frombuffer(audio_of(events), np.int16) > 1500)
    assert loud[-1] - loud[0] + 1 == len(loud) == pytest.approx(5 * 16_000, abs=5)
    assert max(gaps) < 1.9  # a pacer on that loop would have stood still for the whole 2 s


async def test_ctrl_c_does_not_wait_for_a_tool_that_hangs(sim, tmp_path):
    source = "import time\ndef hang():\n    print('hanging', flush=True)\n    time.sleep(1000)\n"
    (tmp_path / "slow.py").write_text(source)
    (tmp_path / "talkover.toml").write_text('tools = ["slow:hang"]')
    async with started(tmp_path, "serve") as server, connect(*await ready(server)):
        await (await sim.session()).hear(Turn("Go.", Reply(calls=[Call("hang", {})])))
        await server.stdout.readuntil(b"hanging")
        server.send_signal(signal.SIGINT)
        assert await asyncio.wait_for(server.wait(), 20) == 0


STUCK = """
import asyncio, time
from concurrent.futures import ThreadPoolExecutor

def hang():
    print("hanging", flush=True)
    time.sleep(1000)

async def in_a_thread(task):
    await asyncio.to_thread(hang)

async def in_its_own_pool(task, pool=ThreadPoolExecutor()):
    await asyncio.wrap_future(pool.submit(hang))

async def deaf_to_cancelling(task):
    while True:
        try:
            await asyncio.to_thread(hang)
        except BaseException:
            pass
"""


@pytest.mark.parametrize(
    ("agent", "stop"),
    [
        ("in_a_thread", signal.SIGINT),
        ("in_a_thread", signal.SIGTERM),
        ("in_its_own_pool", signal.SIGINT),
        ("deaf_to_cancelling", signal.SIGTERM),
    ],
)
async def test_an_agent_that_hangs_does_not_keep_the_process(sim, tmp_path, agent, stop):
    (tmp_path / "stuck.py").write_text(STUCK)
    (tmp_path / "talkover.toml").write_text("drain_timeout_s = 0.1")
    async with started(tmp_path, "serve", "--agent", f"stuck:{agent}") as server:
        async with connect(*await ready(server)):
            await (model := await sim.session()).hear(Turn("Go."))
            await server.stdout.readuntil(b"hanging")
            server.send_signal(stop)
            log = await asyncio.wait_for(server.stdout.read(), 20)
        assert await server.wait() == 0
    assert b"exiting without" in log and b"Traceback" not in log
    assert model.received("session.close")


SLOW = """
import asyncio, time, talkover

def save():
    print("saving", flush=True)
    time.sleep(3)
    print("saved")

async def agent(task):
    await asyncio.to_thread(save)

talkover.serve(agent)
print("the program goes on")
"""


async def test_a_program_that_serves_outlives_its_agents_slow_thread(sim):
    server = await asyncio.create_subprocess_exec(sys.executable, "-c", SLOW, stdout=PIPE, stderr=STDOUT)
    async with connect(*await ready(server)):
        await (await sim.session()).hear(Turn("Go."))
        await server.stdout.readuntil(b"saving")
        server.send_signal(signal.SIGINT)
        output, _ = await server.communicate()
    assert output.endswith(b"saved\nthe program goes on\n")


async def test_a_config_file_elsewhere_finds_the_code_beside_it(sim, tmp_path):
    (folder := tmp_path / "app").mkdir()
    (folder / "mine.py").write_text("def tool(): ...\ndef agent(task): ...\n")
    shutil.copy(ROOT / "examples" / "mcp_server" / "shopping.py", folder)
    mcp = f"[mcp.shopping]\ncommand = [{sys.executable!r}, 'shopping.py']"
    (folder / "app.toml").write_text(f'agent = "mine:agent"\ntools = ["mine:tool"]\n{mcp}')
    async with started(tmp_path, "serve", "--config", "app/app.toml") as server:
        assert await ready(server)


async def test_a67_what_an_mcp_server_prints_in_place_of_a_message_stays_out_of_the_log(sim, tmp_path):
    (tmp_path / "noisy.py").write_text("print('private words')")
    (tmp_path / "talkover.toml").write_text(f"[mcp.noisy]\ncommand = [{sys.executable!r}, 'noisy.py']")
    _, output = await finished(tmp_path, "serve")
    assert "private" not in output and "the MCP SDK" in output


@pytest.mark.parametrize(
    ("agent", "cause"), [("missing:agent", "cannot import missing"), ("os:sep", "takes one argument")]
)
async def test_a_bad_agent_stops_the_start(sim, tmp_path, agent, cause):
    status, output = await finished(tmp_path, "serve", "--agent", agent)
    assert status == 1 and cause in output and "Traceback" not in output


async def test_the_manuals_snippets_run_and_it_lists_every_setting(monkeypatch):
    manual = (ROOT / "docs" / "agents.md").read_text()
    assert all(f"`{name}`" in manual for name in TaskConfig.model_fields)
    served = []
    monkeypatch.setattr(talkover, "serve", served.append, raising=False)
    first, streaming = re.findall("```python(.*?)```", manual, re.DOTALL)[:2]
    exec(first, names := {})
    assert await served[0](talkover.Task("Hi.", tools=Toolkit.of())) == "You said: Hi."
    exec(streaming, names)
    task = talkover.Task("Count.", tools=Toolkit.of())
    task.send("Stop.")
    assert [piece async for piece in names["agent"](task)][-1] == "Stopping."
