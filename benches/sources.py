"""Where figures come from: runs, capacity searches and the micro-benchmarks. Each is made at most once."""

import dataclasses
import functools
import json
import math
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

import uvloop

from benches.budgets import Sheet, figure
from talkover.bench import Command, Gateway, Result, Scenario, Server, find_capacity, measure
from talkover.bench.scenario import MAX_CALLS
from talkover.bench.terminal import progress_bar
from talkover.errors import ConfigError, TalkoverError

HERE = Path(__file__).resolve().parent
TARGET = HERE.parent / "target"
SEARCH_SECONDS = 10
"""The window of each run of a capacity search, and of a later round: one cycle."""


def call(*argv: str | Path) -> None:
    """Run a tool in the repository, with its output on standard error."""
    if subprocess.run(argv, cwd=HERE.parent, stdout=sys.stderr).returncode:
        raise ConfigError(f"`{shlex.join(map(str, argv))}` failed")


def cargo(command: str, *options: str) -> None:
    call("cargo", command, "--quiet", "--package", "talkover-benches", "--target-dir", TARGET, *options)


@functools.cache
def _floor() -> Path:
    cargo("build", "--release", "--bin", "floor")
    return TARGET / "release" / "floor"


def peer_python(wanted: Path) -> Path:
    """A peer pins its own versions of our dependencies, so each gets an environment to itself.

    `wanted` is its requirements file. For `pipecat.txt`, PIPECAT_PYTHON names an environment that is ready.
    """
    if given := os.environ.get(f"{wanted.stem.upper()}_PYTHON"):
        return Path(given)
    python, installed = TARGET / wanted.stem / "bin/python", TARGET / wanted.stem / "installed.txt"
    if not installed.exists() or installed.read_bytes() != wanted.read_bytes():
        call(sys.executable, "-m", "venv", installed.parent)
        call(python, "-m", "pip", "install", "--quiet", "--requirement", wanted)
        installed.write_bytes(wanted.read_bytes())
    return python


def _server(name: str, cores: int, environment: dict[str, str]) -> Server:
    def peer(*argv: str | Path) -> Command:
        return Command(f"exec {shlex.join(map(str, argv))} {{device_port}} {{provider_port}}", cores=cores)

    match name:
        case "talkover":
            return Gateway(cores, environment)
        case "talkover-held":
            return Gateway(cores, environment, (sys.executable, str(HERE / "held_gil.py")))
        case "tuned":
            return peer(sys.executable, HERE / "peers/tuned.py")
        case "tuned-held":
            return peer(sys.executable, HERE / "peers/tuned.py", "--stall")
        case "pipecat":
            return peer(peer_python(HERE / "peers/pipecat.txt"), HERE / "peers/pipecat_peer.py")
        case "floor":
            return peer(_floor())
    raise ConfigError(f"there is no server named {name!r}")


def _run(
    label: str, server: str, cores: int = 1, environment: dict[str, str] | None = None, **options: Any
) -> Result:
    scenario, ready = Scenario(**options), _server(server, cores, environment or {})
    with progress_bar(f"{label}, {scenario.calls} calls") as progress:
        return measure(ready, scenario, progress)


def _micro() -> Result:
    """Each benchmark's best time in nanoseconds per unit of input, and what else it noted."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        options = "--benchmark-quiet", "--benchmark-max-time=0.3", f"--benchmark-json={report}"
        call(sys.executable, "-m", "pytest", "--quiet", HERE / "micro", *options)
        benchmarks = json.loads(report.read_text(encoding="utf-8"))["benchmarks"]
    return {
        each["name"].removeprefix("test_").replace("[", "-").removesuffix("]"): each["extra_info"]
        | {"ns": 1e9 * each["stats"]["min"] / each["extra_info"]["units"]}
        for each in benchmarks
    }


class Sources:
    """Called with a source's name, gives its figures, or an `error`."""

    def __init__(self, sheet: Sheet, made: dict[str, Result], search: bool) -> None:
        self._sheet, self._made, self._search = sheet, made, search

    def __call__(self, name: str) -> Result:
        if name not in self._made:
            try:
                self._made[name] = self._make(name)
            except TalkoverError as error:
                print(f"{name}: {error}", file=sys.stderr)
                self._made[name] = {"error": str(error)}
        return self._made[name]

    def _make(self, name: str) -> Result:
        if name == "micro":
            return _micro()
        if name.startswith("client_"):
            from benches.clients import cost  # which imports this module

            _, service, calls = name.split("_")
            return uvloop.run(cost(service, int(calls)))
        if name == "interruption":
            from benches.interruption.run import measure as interruptions  # it needs the local extra

            return interruptions()
        if name == "cpu":
            return self._cpu()
        if name.startswith("capacity_"):
            return self._capacity(name, name.removeprefix("capacity_"))
        return _run(name, **self._sheet.runs[name])

    def _cpu(self) -> Result:
        """The median CPU of runs that take turns, since a shared machine's speed drifts by the minute."""
        rounds = self._sheet.rounds
        costs: dict[str, list[float]] = {name: [] for name in rounds}
        for number in range(max(rounds.values())):
            for name in (name for name in rounds if number < rounds[name]):
                again = {"seconds": SEARCH_SECONDS, "burst": 0}
                run = _run(name, **self._sheet.runs[name] | again) if number else self(name)
                costs[name].append(figure(f"{name}.cpu_ms_per_call_second", {name: run}.__getitem__))
        return {name: median(each) for name, each in costs.items()} | {"rounds": costs}

    def _capacity(self, name: str, server: str) -> Result:
        if is_peer := server in self._sheet.capacity:
            start, ceiling = self._sheet.capacity[server], MAX_CALLS
        else:
            budgets = (budget for budget in self._sheet.budgets["capacity"] if budget.of == f"{name}.calls")
            start = math.ceil(max((budget.at_least or 0) * figure(budget.over, self) for budget in budgets))
            ceiling = MAX_CALLS if self._search else start
        found = find_capacity(
            lambda calls: _run(name, server, calls=calls, seconds=SEARCH_SECONDS), start, ceiling=ceiling
        )
        # A lower bound is good enough for us, but for a peer it would flatter us.
        return dataclasses.asdict(found) | {"load_saturated": is_peer and found.limited_by == "load"}
