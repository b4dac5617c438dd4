"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import talkover

ROOT = Path(talkover.__file__).parent
# Each may import itself and those after it.
STACK = ["cli", "server", "fronts", "session", "agent", "engines", "stream"]
BASE = {"_core", "audio", "errors", "frames", "functions", "metrics", "threads"}
ALLOWED = {layer: {*STACK[index:], *BASE} for index, layer in enumerate(STACK)}
ALLOWED |= dict.fromkeys(BASE, BASE)
ALLOWED["cli"] |= {"bench", "client", "speech", "testing"}
ALLOWED["speech"] = ALLOWED["agent"]
ALLOWED["client"] = {"client", *BASE}
ALLOWED["bench"] = {"bench", "stream", *BASE}
ALLOWED["testing"] = {"testing", "client", "engines", "stream", *BASE}
FACADES = {"__init__", "__main__"}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer_of(path):
    return path.relative_to(ROOT).parts[0].removesuffix(".py")


@pytest.mark.parametrize("layer", sorted({layer_of(path) for path in ROOT.rglob("*.py")} - FACADES))
def test_a_layer_imports_only_those_below_it(layer):
    upward = [
        f"{path.relative_to(ROOT)} imports {name}"
        for path in ROOT.rglob("*.py")
        if layer_of(path) == layer
        for name in imported(path)
        if name.startswith("talkover.") and name.split(".")[1] not in ALLOWED[layer]
    ]
    assert not upward
