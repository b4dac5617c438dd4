"""The soak's timetable, and its verdicts."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import suppress
from types import SimpleNamespace
from typing import NamedTuple

from benches.soak import database, faults
from benches.soak.rig import Holdings, Rig, open_rig
from talkover.bench import Scenario
from talkover.bench.run import FAULTS, Result, measure

CHURN_CALLS, CHURN_WARM_UP = 2000, 400
MAX_GROWTH_MB = 5
"""F23's figures."""
MAX_GROWTH_BLOCKS = 2000
"""Python's caches and free lists vary by less. One allocation kept for each call or message is more."""
WARM_UP_S = 20
"""Of the same calls and faults, so that the allocators have reached their high-water marks."""
PATIENCE_S = 30
"""For one fault to be dealt with. Those with a stated deadline check it themselves."""
_HISTORY_DROPS = "talkover_history_drops_total"
OUTAGE_S = (8, 60)
"""Least and most for which the database is locked, and then lost. The least outlasts SQLite's 5 s wait."""


class Verdict(NamedTuple):
    holds: bool
    what: str


def _returned(name: str, before: Holdings, after: Holdings, allowance_mb: float) -> Iterator[Verdict]:
    for kind, was, now in zip(Holdings._fields[:3], before, after, strict=False):
        yield Verdict(now <= was, f"{name}: {kind} {was} -> {now}")
    yield Verdict(
        after.rss_mb - before.rss_mb < allowance_mb,
        f"{name}: memory {before.rss_mb} -> {after.rss_mb} MB, of {allowance_mb:.1f} MB more allowed",
    )
    yield Verdict(
        after.blocks - before.blocks < MAX_GROWTH_BLOCKS,
        f"{name}: Python's allocations {before.blocks} -> {after.blocks}",
    )


async def _warm(rig: Rig, idle: Holdings) -> Holdings:
    """The idle counts, with the memory that it holds now."""
    now = await rig.settle(idle)
    return idle._replace(rss_mb=now.rss_mb, blocks=now.blocks)


async def churn(rig: Rig) -> list[Verdict]:
    """F23."""
    idle = await rig.holdings()
    await faults.churn(rig, CHURN_WARM_UP)
    warm = await _warm(rig, idle)
    await faults.churn(rig, CHURN_CALLS)
    return list(_returned(f"after {CHURN_CALLS} short calls", warm, await rig.settle(idle), MAX_GROWTH_MB))


class _Round:
    """The healthy calls for one window, with every fault over and over beside them."""

    def __init__(self, rig: Rig, calls: int, seconds: float) -> None:
        self._rig = rig
        self._scenario = Scenario(calls=calls, seconds=seconds)
        self._begun, self._over = asyncio.Event(), asyncio.Event()
        self._passes: Counter[str] = Counter()
        self._failures: dict[str, list[str]] = {f.__name__: [] for f in (*faults.PAUSES_S, *self._outages)}

    _outages = (database.locked, database.lost)

    async def run(self) -> Result:
        loop = asyncio.get_running_loop()

        def progress(phase: str, *_: float) -> None:
            if self._over.is_set():
                raise InterruptedError
            if phase == "window":
                loop.call_soon_threadsafe(self._begun.set)

        server = SimpleNamespace(open=lambda *_: self._rig.target)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._break_database())
            for fault, pause in faults.PAUSES_S.items():
                tasks.create_task(self._repeat(fault, pause))
            try:
                return await asyncio.to_thread(measure, server, self._scenario, progress)
            finally:
                self._over.set()

    def verdicts(self) -> Iterator[Verdict]:
        for name, failures in self._failures.items():
            what = f"{name.replace('_', ' ')}: dealt with {self._passes[name]} times"
            if failures:
                what += f", but not {len(failures)} times, first with {failures[0]}"
            yield Verdict(self._passes[name] > 0 and not failures, what)

    async def _try(self, name: str, work: Awaitable[None], patience: float) -> bool:
        """False if the database's outage kept the fault from happening."""
        try:
            await asyncio.wait_for(work, patience)
        except Exception as error:
            if self._rig.excuses(error):
                return False
            self._failures[name].append(repr(error))
        else:
            self._passes[name] += 1
        return True

    async def _repeat(self, fault: Callable[[Rig], Awaitable[None]], pause: float) -> None:
        await self._begun.wait()
        while not self._over.is_set():
            happened = await self._try(fault.__name__, fault(self._rig), PATIENCE_S)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._over.wait(), pause if happened else 1)

    async def _break_database(self) -> None:
        window = self._scenario.window
        seconds = min(max(window / 5, OUTAGE_S[0]), OUTAGE_S[1])
        await self._begun.wait()
        await asyncio.sleep(window / 5)
        for outage in self._outages:
            await self._try(outage.__name__, outage(self._rig, seconds), seconds + PATIENCE_S)


def _healthy(result: Result, pacing_limit_ms: float) -> Iterator[Verdict]:
    losses = {key: result[key] for key in (*FAULTS, "gap_ms_per_reply", "first_fault") if result[key]}
    yield Verdict(
        result["intact"] and not losses,
        f"healthy calls: {result['replies']} replies, downlink rate {result['downlink_rate']:.3f}, "
        f"lost {losses or 'nothing'}",
    )
    pacing = result["pacing_ms"]
    yield Verdict(
        pacing["p99"] <= pacing_limit_ms,
        f"healthy calls: pacing {pacing['p99']} ms at p99 and {pacing['max']} ms at most",
    )
    yield Verdict(
        not result["load_saturated"],
        f"load generator: {result['load_cpu']:.0%} of a core, {result['load_lag_ms']['p99']} ms late at p99",
    )


async def soak(calls: int, seconds: float, pacing_limit_ms: float) -> AsyncIterator[Verdict]:
    async with open_rig(calls) as rig:
        idle = await rig.holdings()
        for verdict in await churn(rig):
            yield verdict
        await _Round(rig, calls, WARM_UP_S).run()
        warm = await _warm(rig, idle)
        began, size_mb, main = time.time(), database.size_mb(rig), _Round(rig, calls, seconds)
        result = await main.run()
        after = await rig.settle(idle)
        # History fills the calls and waits out the outages, and Python's allocator keeps its high-water mark.
        allowance_mb = MAX_GROWTH_MB + database.size_mb(rig) - size_mb
        whole, dropped = database.whole_histories(rig, began), (await rig.metrics())[_HISTORY_DROPS]
        crashes = rig.log.read_text(errors="replace").split("Traceback")[1:]
        for verdict in (
            *main.verdicts(),
            *_healthy(result, pacing_limit_ms),
            Verdict(
                whole == calls and not dropped, f"history: {whole} whole, {dropped:.0f} messages dropped"
            ),
            *_returned("after the soak", warm, after, allowance_mb),
            Verdict(not crashes, f"log: {len(crashes)} tracebacks{crashes[0][:2000] if crashes else ''}"),
        ):
            yield verdict
