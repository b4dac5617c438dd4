"""The rules that the ASR, Seed TTS and ICL TTS adapters share."""

import asyncio
from functools import partial
from types import SimpleNamespace

import psutil
import pytest

from talkover.engines.doubao.asr import AsrConfig, StreamingAsr
from talkover.engines.doubao.tts import IclTts, IclTtsConfig, SeedTts, SeedTtsConfig
from talkover.errors import ConfigError, InputError, ProviderError
from talkover.stream import INTERRUPTED, Chunk
from talkover.stream.routes import MAX_ROUTES
from talkover.testing import AsrSimulator, Auth, Failure, Timing, TtsSimulator, tone
from tests.calls import eventually
from tests.engines.doubao.speech import audio, client, forever, given, run, text

SEED = "zh_female_vv_uranus_bigtts"
KINDS = {
    "asr": (AsrSimulator, AsrConfig, StreamingAsr, (), partial(audio, tone(0.5))),
    "seed": (TtsSimulator, SeedTtsConfig, SeedTts, (SEED,), partial(text, "Hi there. Now")),
    "icl": (TtsSimulator, IclTtsConfig, IclTts, ("S_mine",), partial(text, "Hi there. Now")),
}


@pytest.fixture(params=KINDS)
async def stage(request, stack, monkeypatch):
    monkeypatch.setenv("DOUBAO_API_KEY", "key")
    simulator, config, adapter, speaker, piece = KINDS[request.param]
    sim = await stack.enter_async_context(simulator(timing=Timing(speech_text=0, speed=100)))

    def make(account=None, **options):
        return adapter(client(sim, **account or {}), *speaker, config(**options))

    return SimpleNamespace(sim=sim, make=make, piece=piece, config=config)


def assert_well_formed(chunks):
    """S1"""
    for route in {chunk.stream_id for chunk in chunks}:
        marks = [(chunk.bos, chunk.eos) for chunk in chunks if chunk.stream_id == route]
        assert [bos for bos, _ in marks] == [True] + [False] * (len(marks) - 1)
        assert [eos for _, eos in marks] == [False] * (len(marks) - 1) + [True]


async def test_s1_s2_s3_each_route_is_answered_in_order_however_it_ends(stage):
    chunks = await run(
        stage.make(),
        stage.piece("channel", bos=True, eos=True),
        Chunk("route", "user", bos=True),
        stage.piece("route"),
        Chunk("route", "user", eos=True),
        stage.piece("eof"),
    )
    assert_well_formed(chunks)
    assert [chunk.input_id for chunk in chunks if chunk.eos and not chunk.error] == [
        "channel",
        "route",
        "eof",
    ]


async def test_s4_other_routes_pass_through_unchanged(stage):
    foreign = [
        Chunk("x", "user", bos=True),
        Chunk("x", "user", None, b"..", "image/png"),
        Chunk("x", "user", eos=True),
    ]
    chunks = await run(stage.make(), foreign[0], stage.piece(), *foreign[1:])
    assert [chunk for chunk in chunks if chunk.input_id is None] == foreign


async def test_s6_s7_s9_construction_checks_the_config_and_connects_to_nothing(stage):
    for bad in ({"timeout_s": 0}, {"toolkit": []}):
        with pytest.raises(ValueError, match=next(iter(bad))):
            stage.make(**bad)
    assert await run(stage.make()) == []
    assert not stage.sim.handshakes


async def test_s8_failing_or_cancelling_one_call_leaves_the_others(stage):
    adapter, go = stage.make(), asyncio.Event()
    calls, sessions = [], []
    for _ in range(3):
        calls.append(asyncio.create_task(run(adapter, stage.piece(), go.wait)))
        sessions.append(await stage.sim.session())
    calls[0].cancel()
    await sessions[1].fail(Failure.BUSY)
    await asyncio.wait(calls[:2])
    go.set()
    assert calls[0].cancelled() and calls[1].exception().code == "55000031"
    assert (await calls[2])[-1].error is None


@pytest.mark.parametrize(("failure", "retryable"), [(Failure.BUSY, True), (Failure.LIFETIME_QUOTA, False)])
async def test_s10_f19_a_provider_error_is_typed_and_ends_open_routes(stage, failure, retryable):
    stage.sim.fail_next(failure)
    chunks = []
    with pytest.raises(ProviderError, match=failure.value[1]) as caught:
        async for chunk in stage.make().transform(given(stage.piece(), forever)):
            chunks.append(chunk)
    facts = caught.value.code, caught.value.log_id, caught.value.retryable
    assert facts == (str(failure.value[0]), stage.sim.handshakes[0].log_id, retryable)
    assert_well_formed(chunks)


async def test_s50_a_dropped_connection_fails_the_call(stage):
    call = asyncio.create_task(run(stage.make(), stage.piece(), forever))
    (await stage.sim.session()).drop()
    with pytest.raises(ProviderError, match="lost the provider") as caught:
        await call
    assert caught.value.retryable


async def test_s50_a_silent_provider_fails_the_call(stage):
    async def stall():
        (await stage.sim.session()).stall()

    with pytest.raises(ProviderError, match="did not answer within 1 s"):
        await run(stage.make(timeout_s=1), stage.piece(), stall)


async def test_credentials_of_either_console_work_and_bad_ones_are_named(stage, monkeypatch):
    stage.sim.auth = Auth(key="key")
    assert await run(stage.make({"app_id": "7"}), stage.piece())
    monkeypatch.setenv("DOUBAO_API_KEY", "wrong")
    with pytest.raises(ProviderError, match="refused the credential in DOUBAO_API_KEY"):
        await run(stage.make(), stage.piece())
    monkeypatch.delenv("DOUBAO_API_KEY")
    with pytest.raises(ConfigError, match="DOUBAO_API_KEY"):
        await run(stage.make(), stage.piece())


@pytest.mark.parametrize("blocked_on", ["input", "upgrade", "answer"])
async def test_s11_s12_s13_closing_leaves_no_task_or_socket(stage, blocked_on):
    def sockets():
        return [c for c in psutil.Process().net_connections() if c.raddr and c.raddr.port == stage.sim.port]

    stage.sim.handshake_delay = 60 * (blocked_on == "upgrade")
    stage.sim.automatic = blocked_on != "answer"
    stage.sim.timing = Timing(closed=60)
    output = stage.make().transform(given(stage.piece(eos=blocked_on == "answer"), forever))

    async def read():
        return [chunk async for chunk in output]

    reader = asyncio.create_task(read())
    await (eventually(sockets) if blocked_on == "upgrade" else stage.sim.session())
    await output.aclose()
    await output.aclose()
    await reader
    ours = [
        t for t in asyncio.all_tasks() if any(p in repr(t) for p in ("talkover/engines", "talkover/stream"))
    ]
    assert not ours
    await eventually(lambda: not sockets())


async def test_s14_a_consumer_that_does_not_read_holds_nothing_up(stage):
    output = stage.make().transform(given(stage.piece()))
    await (await stage.sim.session()).wait_closed()
    assert [chunk async for chunk in output][-1].error is None


async def test_an_interrupted_input_ends_its_output_once_and_the_call_goes_on(stage):
    cut = Chunk("old", "user", eos=True, error=INTERRUPTED)
    chunks = await run(stage.make(), stage.piece("old"), cut, stage.piece("new"))
    assert [(c.input_id, c.error) for c in chunks if c.eos] == [("old", INTERRUPTED), ("new", None)]


async def test_routes_may_interleave_up_to_a_limit(stage):
    chunks = await run(stage.make(), *(stage.piece(route) for route in "abab"))
    assert [chunk.input_id for chunk in chunks if chunk.eos] == ["a", "b"]
    with pytest.raises(InputError, match=f"at most {MAX_ROUTES}"):
        await run(stage.make(), *(stage.piece(str(n)) for n in range(MAX_ROUTES + 1)))
