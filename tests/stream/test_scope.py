"""The library's shard works on the caller's event loop. A blocked loop must still not stall a provider."""

import asyncio
import os
import select
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import uvloop
from websockets.asyncio.server import serve as serve_on_loop
from websockets.sync.server import serve

from talkover._core import Call, Dialect, Runtime
from talkover.stream import scope
from talkover.stream.endpoint import Endpoint
from talkover.stream.link import Link

PATIENCE_S = 20
loops = pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])


@contextmanager
def provider(handler):
    """On threads of its own, so that it goes on while the caller's loop is blocked."""
    with serve(handler, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever).start()
        yield Endpoint(f"ws://127.0.0.1:{server.socket.getsockname()[1]}")


async def call(endpoint, act):
    """Connect, run `act` without yielding to the loop, and return the provider's first message."""
    line, message = scope.Scope(), asyncio.get_running_loop().create_future()
    link = Link(line, lambda _, text: message.set_result(text), lambda _: None)

    async def work():
        await link.open(endpoint, Dialect(append=(b"<", b">")), {}, "")
        act(line)
        await asyncio.wait_for(message, PATIENCE_S)

    await line.run(work)
    return message.result()


@loops
def test_paced_audio_and_then_silence_go_up_while_the_loop_is_blocked(run):
    done, sounds = threading.Event(), []

    def listen(connection):
        while len(sounds) < 30:
            sounds.append(set(connection.recv()) != set("<A=>"))
        done.set()
        connection.send("heard")
        list(connection)

    def speak(line):
        line.start_uplink()
        line.hear(b"\x01" * 640 * 20)
        assert done.wait(PATIENCE_S)

    with provider(listen) as endpoint:
        assert run(call(endpoint, speak)) == b"heard"
    assert sounds == [True] * 20 + [False] * 10


@loops
def test_s14_a_blocked_loop_still_answers_a_ping_and_gets_what_came_meanwhile(run):
    done = threading.Event()

    def ping(connection):
        connection.recv()
        connection.send("meanwhile")
        if connection.ping().wait(PATIENCE_S):
            done.set()
        list(connection)

    def block(line):
        line.tell(b"blocked")
        assert done.wait(PATIENCE_S)

    with provider(ping) as endpoint:
        assert run(call(endpoint, block)) == b"meanwhile"


def test_each_loop_has_a_shard_of_its_own():
    everyone = threading.Barrier(3, timeout=PATIENCE_S)

    def echo(connection):
        for message in connection:
            connection.send(message)

    def greet(name):
        return asyncio.run(call(endpoint, lambda line: (everyone.wait(), line.tell(name))))

    with provider(echo) as endpoint, ThreadPoolExecutor(3) as pool:
        assert list(pool.map(greet, [b"a", b"b", b"c"])) == [b"a", b"b", b"c"]
    assert not scope._switchboards


@loops
def test_many_calls_are_read_on_a_beat_and_a_quiet_loop_is_woken_again(run):
    async def echo(connection):
        async for message in connection:
            await connection.send(message)

    async def talk(endpoint, everyone, name):
        line, heard = scope.Scope(), asyncio.Queue()
        link = Link(line, lambda _, text: heard.put_nowait(text), lambda _: None)

        async def work():
            await link.open(endpoint, Dialect(), {}, "")
            for _ in range(2):
                while line._switchboard._beat:
                    await asyncio.sleep(0.005)
                await everyone.wait()
                line.tell(name)
                assert await heard.get() == name
                beats.append(line._switchboard._beat is not None)
                await everyone.wait()

        await line.run(work)

    async def main():
        async with asyncio.timeout(PATIENCE_S), serve_on_loop(echo, "127.0.0.1", 0) as server:
            endpoint = Endpoint(f"ws://127.0.0.1:{server.sockets[0].getsockname()[1]}")
            everyone = asyncio.Barrier(scope._BUSY_CALLS)
            await asyncio.gather(*(talk(endpoint, everyone, b"%d" % n) for n in range(scope._BUSY_CALLS)))

    beats = []
    run(main())
    assert any(beats) and not scope._switchboards


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_that_collects_a_call_leaves_the_shard_alone():
    """As a process pool's worker does. The sockets and timer are its parent's, and the lock may be held."""
    runtime = Runtime(None)
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()):
        with server.accept()[0] as near:
            call = Call(runtime, near)
        if not (child := os.fork()):
            del call
            os._exit(0)
        os.waitpid(child, 0)
    assert select.select([runtime], [], [], PATIENCE_S)[0]
    assert [event[:2] for event in runtime.events()] == [(call.id, "on_device_closed")]
