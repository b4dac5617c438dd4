"""S52: the library is tested in debug mode with warnings as errors, and must leave no task or shard."""

import asyncio
import gc
import warnings

import pytest

from talkover.stream import scope
from tests.library import KINDS, QUICK, Session


@pytest.fixture
async def library(stack, monkeypatch):
    """`adapter, sim = await library(kind, *script, sim={simulator's options}, **config)`."""
    for name in ("DOUBAO_API_KEY", "DUPLEX_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "test-key")
    loop, unhandled = asyncio.get_running_loop(), []
    loop.set_debug(True)
    loop.set_exception_handler(lambda _, context: unhandled.append(context))

    async def start(kind, *script, sim=None, **config):
        options = {"timing": QUICK} | (sim or {})
        simulator = await stack.enter_async_context(KINDS[kind].simulator(script, **options))
        return KINDS[kind].adapter(simulator.url, **config), simulator

    before = asyncio.all_tasks()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield start
        await stack.aclose()
        gc.collect(1)
    leaked = asyncio.all_tasks() - before - {asyncio.current_task()}
    assert not [task for task in leaked if "talkover" in task.get_coro().cr_code.co_filename]
    assert not unhandled and loop not in scope._switchboards


@pytest.fixture
def begin(library, stack):
    """`call, sim = await begin(...)`, with the arguments of `library`."""

    async def start(*arguments, **options):
        adapter, simulator = await library(*arguments, **options)
        call = Session(adapter)
        stack.push_async_callback(call.output.aclose)
        return call, simulator

    return start
