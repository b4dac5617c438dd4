import gc
import weakref
from contextlib import aclosing

from talkover.client import connect
from talkover.server import memory
from tests.calls import eventually, new_token
from tests.parrot import parrot


async def test_an_ended_call_is_freed_although_nothing_else_makes_a_collection(serve, stack, monkeypatch):
    monkeypatch.setattr(memory, "DELAY_S", 0.01)
    gateway = await serve(parrot())
    await stack.enter_async_context(aclosing(memory.Sweeper(gateway.calls, gateway.store)))
    gc.disable()
    stack.callback(gc.enable)
    for _ in range(2):
        async with connect(gateway.tcp_url, await new_token(gateway)):
            sessions = weakref.WeakSet(call.session for call in gateway.calls._all)
            assert sessions
        await eventually(lambda left=sessions: not left)
