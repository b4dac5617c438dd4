"""The search for the most calls that a server carries well."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from talkover.bench.run import Result
from talkover.bench.scenario import MAX_CALLS
from talkover.errors import ProtocolError

PACING_LIMIT_MS = 5.0
UPLINK_LIMIT_MS = 60.0
"""One standard frame at p99. A server that serves timers first keeps its pace while its input backs up."""
RESOLUTION = 0.05
"""The search ends when it has the answer within this share. Runs differ by about as much."""
FIRST_STEP = 1.1
"""The first step from the start, as a factor. It is squared at each step, up to a doubling."""


@dataclass
class Capacity:
    """`calls` is only a lower bound unless it was `limited_by` the server."""

    calls: int = 0
    limited_by: Literal["server", "load", "ceiling"] = "ceiling"
    runs: list[Result] = field(default_factory=list)


def shortfall(result: Result, pacing_ms: float = PACING_LIMIT_MS) -> str | None:
    """Why a run does not count as carried, if it does not."""
    if result["load_saturated"]:
        return "load saturated"
    if not result["intact"]:
        return "not intact"
    if result["pacing_ms"]["p99"] > pacing_ms:
        return "pacing"
    if result["uplink_ms"] and result["uplink_ms"]["p99"] > UPLINK_LIMIT_MS:
        return "uplink"
    return None


def find_capacity(
    run: Callable[[int], Result], start: int, *, ceiling: int = MAX_CALLS, pacing_ms: float = PACING_LIMIT_MS
) -> Capacity:
    """Step away from `start` calls until the verdict changes, then bisect. Each run gets a `shortfall` key.

    Noise only ever makes a run worse, so a count fails only if it fails twice.
    """
    found = Capacity()

    def carries(calls: int) -> bool:
        try:
            result = run(calls)
            result = result | {"shortfall": shortfall(result, pacing_ms)}
        except ProtocolError as error:
            # A wrong token or address would fail at every count.
            if not found.runs and "server busy" not in str(error):
                raise
            result = {"calls": calls, "shortfall": str(error).splitlines()[0]}
        found.runs.append(result)
        return result["shortfall"] is None

    calls, step, failed = min(max(start, 1), ceiling), FIRST_STEP, None
    while True:
        if carries(calls) or carries(calls):
            found.calls = calls
        else:
            failed = calls
            found.limited_by = (
                "load" if all(each.get("load_saturated") for each in found.runs[-2:]) else "server"
            )
        if failed is None:
            if calls == ceiling:
                return found
            calls = min(ceiling, max(calls + 1, round(calls * step)))
        elif failed - found.calls <= max(1, RESOLUTION * failed):
            return found
        else:
            calls = (found.calls + failed) // 2 if found.calls else min(calls - 1, round(calls / step))
        step = min(2, step * step)
