"""`/healthz`, `/readyz` and `/metrics`."""

import asyncio
import sys
from collections.abc import Iterator
from itertools import accumulate

from fastapi import APIRouter, Depends, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from talkover import metrics
from talkover.server.calls import Calls
from talkover.server.rest.access import Access
from talkover.server.store import Store, StoreError

_DATABASE_TIMEOUT_S = 2.0


class _State(Collector):
    """What is read when it is asked for, and not counted as it happens."""

    def __init__(self, calls: Calls, store: Store) -> None:
        self._calls = calls
        self._store = store

    def collect(self) -> Iterator[Metric]:
        calls, runtime = self._calls, self._calls.switchboard.runtime
        yield GaugeMetricFamily("talkover_calls", "Live calls.", calls.live)
        yield GaugeMetricFamily("talkover_pending_connections", "Connections awaiting AUTH.", calls.pending)
        yield GaugeMetricFamily(
            "talkover_asyncio_tasks", "Tasks on the event loop.", len(asyncio.all_tasks())
        )
        yield GaugeMetricFamily(
            "talkover_python_blocks", "Python's live allocations.", sys.getallocatedblocks()
        )
        yield CounterMetricFamily(
            "talkover_history_drops", "Messages that the database never took.", self._store.history.dropped
        )
        load = GaugeMetricFamily(
            "talkover_shard_load", "Share of its time that a shard works.", labels=["shard"]
        )
        for number, share in enumerate(runtime.loads()):
            load.add_metric([str(number)], share)
        yield load
        bounds, counts, total = runtime.lateness()
        buckets = list(zip([*map(str, bounds), "+Inf"], accumulate(counts), strict=True))
        yield HistogramMetricFamily(
            "talkover_pacing_error_seconds", "How late deadlines are met.", buckets, total
        )


def router(calls: Calls, store: Store, access: Access) -> APIRouter:
    routes = APIRouter(tags=["operations"], default_response_class=PlainTextResponse)
    registry = CollectorRegistry()
    registry.register(_State(calls, store))
    ProcessCollector(registry=registry)

    @routes.get("/healthz")
    async def health() -> Response:
        """200 while the event loop and the shards run. Restart the process if it is not."""
        if not calls.switchboard.runtime.is_running():
            return PlainTextResponse("a shard has stopped\n", 503)
        return PlainTextResponse("ok\n")

    @routes.get("/readyz")
    async def readiness() -> Response:
        """200 while calls can start. Send no new call here if it is not."""
        if calls.draining:
            return PlainTextResponse("draining\n", 503)
        try:
            async with asyncio.timeout(_DATABASE_TIMEOUT_S):
                await store.characters.get("")
        except (StoreError, TimeoutError):
            return PlainTextResponse("the database is unavailable\n", 503)
        return PlainTextResponse("ready\n")

    @routes.get("/metrics", dependencies=[Depends(access.operator)])
    async def scrape() -> Response:
        """Prometheus metrics. Needs the API key."""
        return Response(
            generate_latest(registry) + generate_latest(metrics.REGISTRY), media_type=CONTENT_TYPE_LATEST
        )

    return routes
