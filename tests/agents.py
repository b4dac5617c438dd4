"""For tests of agents: one that the test works by hand, and a device that listens in the background."""

import asyncio
import json
from contextlib import AsyncExitStack

import httpx

from talkover.client import Delegation, End, Failure, Prompt, connect
from talkover.testing import Call, Reply, Turn
from tests.calls import eventually, texts_of, without_audio

QUICK = {"activation_delay_ms": 0}
"""The `[tasks]` table of a test that is not about waiting."""


class Puppet:
    """`run` is an agent that yields whatever the test gives to `write`, until `finish`."""

    def __init__(self):
        self.tasks, self.stopped = [], []
        self._steps = asyncio.Queue()

    async def run(self, task):
        self.tasks.append(task)
        try:
            while (step := await self._steps.get()) is not None:
                if isinstance(step, Exception):
                    raise step
                yield step
        except asyncio.CancelledError:
            self.stopped.append(task)
            raise

    async def task(self, number=1):
        await eventually(lambda: len(self.tasks) >= number)
        return self.tasks[number - 1]

    def write(self, step):
        self._steps.put_nowait(step)

    def finish(self, text=""):
        self.write(text)
        self.write(None)


class Phone:
    """A call whose events pile up in `events`."""

    @classmethod
    async def place(cls, stack, gateway, token, **options):
        self = cls()
        self.events, self._stack = [], await stack.enter_async_context(AsyncExitStack())
        self.call = await self._stack.enter_async_context(connect(gateway.tcp_url, token, **options))
        self._gateway = gateway
        self._stack.callback(asyncio.create_task(self._listen()).cancel)
        return self

    async def _listen(self):
        async for event in self.call:
            self.events.append(event)

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def said(self):
        return " ".join(texts_of(self.events))

    @property
    def prompts(self):
        return texts_of(self.events, Prompt)

    @property
    def busy(self):
        return [(event.id, event.busy) for event in self.of(Delegation)]

    @property
    def failures(self):
        return [event.reason for event in self.of(Failure)]

    async def hears(self, words):
        """Wait until a reply with these words has ended."""
        try:
            await eventually(lambda: words in self.said and self._ended_after(words))
        except TimeoutError:
            raise AssertionError(f"no {words!r} in {without_audio(self.events)}") from None

    def _ended_after(self, words):
        ends = [at for at, event in enumerate(self.events) if isinstance(event, End)]
        return ends and words in " ".join(texts_of(self.events[: ends[-1]]))

    async def hang_up(self):
        calls = len(self._gateway.calls)
        await self._stack.aclose()
        await eventually(lambda: len(self._gateway.calls) < calls)


def short(text):
    return Reply(text, seconds=0.1)


def delegating(heard, request=None, then="On it.", **arguments):
    """A turn that the model answers by delegating."""
    call = Call("realtime_delegation", {"input": request or heard, **arguments})
    return Turn(heard, Reply(calls=[call], then=then and short(then)))


async def command(session, name, arguments, call_id=None, **fields):
    """Have the simulated model make one call, and give its receipt."""
    call_id = call_id or session.new_id("call")
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    item = {"type": "function_call", "call_id": call_id, "name": name, "arguments": text}
    await session.emit("response.function_call_arguments.done", items=[item], **fields)
    await session.until(lambda: call_id not in session.unanswered)
    return json.loads(session.tool_results[call_id])


def results_in(session):
    """The JSON lines of the latest block that the model knows."""
    block = [text for _, text in session.history if "[与本问题关联的任务结果]" in text][-1]
    return [json.loads(line) for line in block.split("\n")[3:]]


def from_the_block(session):
    """What a model would say to a trigger."""
    result = results_in(session)[-1]
    return short("News: " + (result["message"]["text"] if "message" in result else result["status"]))


async def push(gateway, npcid, text):
    headers = {"Authorization": f"Bearer {gateway.keys.api_key}"}
    async with httpx.AsyncClient(headers=headers, trust_env=False, verify=False) as client:
        body = {"npcid": npcid, "type": "speak", "payload": {"text": text}}
        return await client.post(f"{gateway.url}/push/api/push", json=body)


async def stays(condition, seconds=0.5):
    """For what must not happen. On a loaded machine this can only pass too easily."""
    await asyncio.sleep(seconds)
    assert condition()
