import asyncio
import sys
import threading
from functools import partial

import pytest

from talkover.agent.job import Job
from talkover.agent.running import check_agent
from talkover.agent.task import Task
from talkover.agent.task_config import TaskConfig
from talkover.agent.toolkit import Toolkit
from talkover.errors import ConfigError, ToolError
from tests.calls import eventually


def double(n: int) -> int:
    """Twice the number."""
    return 2 * n


def begin(agent, **config):
    ends = []
    job = Job(Task("go", tools=Toolkit.of(double), delegated=True), TaskConfig(**config), ends.append)
    job.start(agent)
    return job, ends


async def outcome(agent, **config):
    job, ends = begin(agent, **config)
    await eventually(lambda: ends)
    await asyncio.sleep(0.01)
    assert ends == [job]
    return job.state


async def coroutine(task):
    return f"{task.input} on"


async def async_generator(task):
    yield task.input
    yield " on"


def plain(task):
    assert threading.current_thread() is not threading.main_thread()
    return f"{task.input} on"


def generator(task):
    yield task.input
    assert threading.current_thread() is not threading.main_thread()
    yield " on"


class Callable:
    async def __call__(self, task):
        return "go on"


@pytest.mark.parametrize(
    "agent",
    [
        coroutine,
        async_generator,
        plain,
        generator,
        Callable(),
        partial(coroutine),
        lambda t: async_generator(t),
    ],
)
async def test_every_form_of_agent_gives_its_text(agent):
    check_agent(agent)
    state = await outcome(agent)
    assert (state.status, state.channel, state.speech) == ("completed", "COMPLETE", "go on")


@pytest.mark.parametrize("agent", ["text", lambda: "", lambda a, b: ""])
def test_what_is_no_agent_is_refused(agent):
    with pytest.raises(ConfigError, match="one argument"):
        check_agent(agent)


async def exits(task):
    sys.exit(1)


async def cancels_itself(task):
    raise asyncio.CancelledError


async def babbles(task):
    while True:
        yield "la " * 100


@pytest.mark.parametrize(
    "agent",
    [
        exits,
        cancels_itself,
        babbles,
        lambda t: 1 / 0,
        lambda t: 42,
        lambda t: sys.exit(),
        lambda t: next(iter(())),
    ],
)
async def test_a46_whatever_goes_wrong_is_announced_as_a_failure(agent):
    state = await outcome(agent, failed_announcement="Oops.")
    assert (state.status, state.speech, state.message) == ("failed", "Oops.", None)


async def test_an_agent_that_ignores_its_time_out_is_left_behind():
    async def stubborn(task):
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            return "Too late."

    state = await outcome(stubborn, timeout_s=0.01)
    assert (state.status, state.message) == ("failed", None) and "0.01 s" in state.reason


@pytest.mark.parametrize(("end", "speech"), [("succeeds", "First."), ("fails", "No."), ("cancelled", "Off.")])
async def test_a46_a_conclusion_counts_once_and_only_on_success(end, speech):
    async def agent(task):
        task.conclude("First.")
        task.conclude("Second.")
        assert await task.next_message() == "succeeds"
        return "Chatter."

    job, ends = begin(agent, failed_announcement="No.", cancelled_announcement="Off.")
    await eventually(lambda: job.task.conclusion)
    assert not job.state.speech
    job.cancel() if end == "cancelled" else job.amend(end)
    await eventually(lambda: ends)
    assert job.state.speech == speech


async def test_a_thread_reports_calls_tools_and_is_freed_by_a_cancel():
    threads = []

    def agent(task):
        threads.append(threading.current_thread())
        while True:
            number = task.wait(task.next_message())
            task.report(task.wait(task.tools.call("double", f'{{"n": {number}}}')))

    job, ends = begin(agent)
    job.amend("21")
    await eventually(lambda: job.state.speech == "42")
    job.cancel()
    await eventually(lambda: not threads[0].is_alive())
    assert (ends, job.state.status, job.state.turn, job.task.cancelled) == ([job], "cancelled", 2, True)


async def test_a67_words_meant_for_a_model_stay_out_of_the_log(caplog):
    async def agent(task):
        raise ToolError(f"no table for {task.id[::-1]}")

    job, ends = begin(agent)
    await eventually(lambda: ends)
    assert "ToolError" in caplog.text and job.task.id[::-1] not in caplog.text


async def test_a_conclusion_is_bounded_like_any_answer():
    job, ends = begin(lambda task: task.conclude("x" * 70_000))
    await eventually(lambda: ends)
    assert job.state.status == "failed"
