"""Results in words and rows, for the terminal and the HTML report alike."""

from dataclasses import dataclass

from talkover.bench.capacity import Capacity
from talkover.bench.run import Result

TIMINGS = {
    "pacing_ms": "Pacing error",
    "uplink_ms": "Uplink transit",
    "first_audio_ms": "First audio",
    "first_audio_fifo_ms": "First audio, play-everything player",
    "barge_in_ms": "Barge-in",
    "barge_in_fifo_ms": "Barge-in, play-everything player",
    "setup_ms": "AUTH to gate",
    "burst_setup_ms": "AUTH to gate, in the burst",
    "burst_pacing_ms": "Pacing error, during the burst",
}
COSTS = {
    "cpu_ms_per_call_second": ("CPU per call-second", "{:.3f} ms"),
    "libopus_ms_per_call_second": ("libopus alone, per call-second", "{:.3f} ms"),
    "server_cpu": ("Server's CPU", "{:.2%} of a core"),
    "rss_kb_per_call": ("Memory per call", "{:.0f} KiB"),
    "rss_idle_mb": ("Memory when idle", "{:.0f} MiB"),
    "load_cpu": ("Load generator's CPU", "{:.0%} of a core"),
}
LOSSES = {
    "replies": ("Replies judged", "{}"),
    "uplink_bytes_lost": ("Uplink lost", "{} bytes"),
    "downlink_bytes_lost": ("Downlink lost", "{} bytes"),
    "underrun_ms_per_reply": ("Underrun per reply", "{:.1f} ms"),
    "gap_ms_per_reply": ("Gap per reply", "{:.1f} ms"),
    "silent_replies": ("Silent replies", "{}"),
    "missing_frames": ("Missing prompts, texts and ends", "{}"),
    "downlink_rate": ("Downlink rate", "{:.3f}"),
    "dropped": ("Connections dropped", "{}"),
    "errors": ("Protocol errors", "{}"),
}


@dataclass
class Table:
    header: list[str]
    rows: list[list[str]]


@dataclass
class Summary:
    """`notes` are the verdict and any reason to doubt it, each with whether it is good news."""

    title: str
    tables: list[Table]
    notes: list[tuple[bool, str]]


def summarise(outcome: Result | Capacity) -> Summary:
    return _of_search(outcome) if isinstance(outcome, Capacity) else _of_run(outcome)


def _of_run(result: Result) -> Summary:
    timings = [
        [label, *(f"{series[key]:.2f}" for key in ("p50", "p99", "max")), str(series["n"])]
        for name, label in TIMINGS.items()
        if (series := result.get(name))
    ]
    tables = [Table(["Milliseconds", "p50", "p99", "max", "samples"], timings)]
    for heading, figures in (("Cost", COSTS), ("Loss", LOSSES)):
        known = (name for name in figures if result.get(name) is not None)
        tables.append(
            Table(
                [heading, ""], [[figures[name][0], figures[name][1].format(result[name])] for name in known]
            )
        )
    return Summary(_title(result), [table for table in tables if table.rows], _notes(result))


def _title(result: Result) -> str:
    if not result["calls"]:
        return f"An idle server for {result['seconds']:g} s"
    traits = {
        f"{result['calls']} call{'s' * (result['calls'] > 1)} for {result['seconds']:g} s": True,
        "speech on every line": result["speech"],
        "Opus": result["codec"] == "opus",
        "WebSocket devices": result["transport"] == "websocket",
        f"{result['uplink_frame_ms']} ms uplink frames": result["uplink_frame_ms"] != 60,
        f"{result['reply_seconds']} s replies": result["reply_seconds"] != 5,
        "ragged provider": result["ragged"],
        "TLS provider": result["tls"],
        f"then a burst of {result['burst']}": result["burst"],
    }
    return ", ".join(trait for trait, holds in traits.items() if holds)


def _notes(result: Result) -> list[tuple[bool, str]]:
    if not result["calls"]:
        return []
    notes = [(True, "Intact: nothing was lost, missing or malformed.")]
    if not result["intact"]:
        unopened = result["calls"] + result["burst"] - result["connected"]
        cause = result["first_fault"] or (f"{unopened} gates never opened" if unopened else "see the losses")
        notes = [(False, f"Not intact: {cause}.")]
    if result["load_saturated"]:
        notes.append((False, "The load generator was the bottleneck, so these figures are not the server's."))
    if result["pinned_apart"] is False:
        notes.append((False, "The server and the load generator were not on separate cores."))
    return notes


def _of_search(capacity: Capacity) -> Summary:
    def p99(run: Result, name: str) -> str:
        return f"{run[name]['p99']:.2f}" if run.get(name) else ""

    rows = [
        [
            str(run["calls"]),
            p99(run, "pacing_ms"),
            p99(run, "uplink_ms"),
            *(f"{run[name]:.0%}" if name in run else "" for name in ("server_cpu", "load_cpu")),
            run["shortfall"] or "carried",
        ]
        for run in capacity.runs
    ]
    header = ["Calls", "Pacing p99, ms", "Uplink p99, ms", "Server's CPU", "Load's CPU", "Verdict"]
    note = {
        "server": f"The server carries {capacity.calls} calls.",
        "load": f"The server carries at least {capacity.calls} calls, the load generator's own limit.",
        "ceiling": f"The server carries at least {capacity.calls} calls, the most that was tried.",
    }[capacity.limited_by]
    return Summary(
        "Capacity", [Table(header, rows)], [(capacity.calls > 0 and capacity.limited_by != "load", note)]
    )
