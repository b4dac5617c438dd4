"""One run: open the server, drive the load engine, and sample the server at the window's edges."""

import json
import resource
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeAlias

from talkover._core import run_load
from talkover.bench.process import Usage, pinned
from talkover.bench.scenario import Scenario
from talkover.bench.servers import Server, Target
from talkover.errors import ConfigError, InputError, ProtocolError

Result: TypeAlias = dict[str, Any]
"""The figures of a run, as `--json` prints them. docs/bench.md defines each key."""
Progress: TypeAlias = Callable[[str, float, int], None]
"""Gets the phase, the share of it that is done, and the calls that are up."""

FAULTS = ("uplink_bytes_lost", "downlink_bytes_lost", "silent_replies", "missing_frames", "dropped", "errors")
MIN_DOWNLINK_RATE = 0.98
"""Seconds of audio per second. The window's edges can cost a call one frame."""
MAX_LOAD_CPU = 0.9
MAX_LOAD_LAG_MS = 20
"""Past either, the load engine's share of its core or its p99 lateness, it is the bottleneck."""
SPARE_FILES = 100
"""Descriptors beyond the two of each call."""
SETTLE_SECONDS = 1
"""An idle server's time to finish starting."""


def measure(server: Server, scenario: Scenario, progress: Progress = lambda *_: None) -> Result:
    """Run `scenario` against `server`. Whatever was started has ended when this returns or raises."""
    _allow_files(2 * (scenario.calls + scenario.burst) + SPARE_FILES)
    progress("start", 0, 0)
    with ExitStack() as stack:
        target = server.open(scenario, stack)
        stack.enter_context(pinned(target.load_cores))
        usage: dict[str, Usage] = {}

        def enter(phase: str, done: float, calls: int) -> None:
            edge = {"burst": "end", "drain": "end"}.get(phase, phase)
            if target.process and edge not in usage:
                usage[edge] = target.process.usage()
            progress(phase, done, calls)

        enter("start", 1, 0)
        figures = _load(target, scenario, enter) if scenario.calls else _idle(scenario.window, enter)
    result = {**scenario.model_dump(), "seconds": scenario.window, "pinned_apart": target.apart}
    return result | (_cost(usage, scenario.calls) if usage else {}) | figures


def _allow_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY and count > hard:
        raise ConfigError(f"this run needs {count} open files, and the limit (ulimit -Hn) is {hard}")
    if soft != resource.RLIM_INFINITY and count > soft:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count, hard))


def _idle(seconds: float, progress: Progress) -> Result:
    time.sleep(SETTLE_SECONDS)
    steps = round(seconds)
    for step in range(steps):
        progress("window", step / steps, 0)
        time.sleep(seconds / steps)
    progress("drain", 1, 0)
    return {}


def _plan(target: Target, scenario: Scenario) -> dict[str, Any]:
    if not target.tokens or any("#" in token for token in target.tokens):
        raise InputError("at least one token is needed, and a token cannot hold '#'")
    address = str(socket.getaddrinfo(target.host, target.port, socket.AF_INET, socket.SOCK_STREAM)[0][4][0])
    upgrade = {"host": f"{target.host}:{target.port}", "path": target.path}
    return scenario.plan() | {
        "server": f"{address}:{target.port}",
        "websocket": upgrade if scenario.transport == "websocket" else None,
        "tokens": list(target.tokens),
        "provider": target.provider
        and {
            "listener": target.provider.fileno(),
            "identity": target.identity and str(target.identity),
            "reply_ms": 1000 * scenario.reply_seconds,
            "ragged": scenario.ragged,
        },
    }


def _load(target: Target, scenario: Scenario, progress: Progress) -> Result:
    def report(text: str) -> None:
        news = json.loads(text)
        progress(news["phase"], news["done"], news["calls"])

    try:
        result: Result = json.loads(run_load(json.dumps(_plan(target, scenario)), report))
    except OSError as error:
        words = target.process.last_words() if target.process else ""
        raise ProtocolError(f"{target.host}:{target.port}: {error}{words}") from error
    result["intact"] = (
        not any(result[fault] for fault in FAULTS)
        and result["connected"] == scenario.calls + scenario.burst
        and result["downlink_rate"] > MIN_DOWNLINK_RATE
    )
    lag = result["load_lag_ms"]
    result["load_saturated"] = result["load_cpu"] > MAX_LOAD_CPU or bool(lag and lag["p99"] > MAX_LOAD_LAG_MS)
    return result


def _cost(usage: dict[str, Usage], calls: int) -> Result:
    idle, first, last = usage["start"], usage["window"], usage["end"]
    share = (last.cpu - first.cpu) / (last.at - first.at)
    cost = {"server_cpu": round(share, 5), "rss_idle_mb": round(idle.rss / 2**20, 1)}
    if calls:
        cost["cpu_ms_per_call_second"] = round(1000 * share / calls, 4)
        cost["rss_kb_per_call"] = round((last.rss - idle.rss) / 1024 / calls, 1)
    return cost
