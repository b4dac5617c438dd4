"""`budgets.toml`, and the verdict on each budget."""

import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from talkover.bench import Result
from talkover.errors import TalkoverError

FILE = Path(__file__).with_name("budgets.toml")


class Budget(BaseModel):
    """`of`, `minus` and `over` are a source's name and then keys into its figures, joined by dots."""

    model_config = ConfigDict(extra="forbid")

    each: list[str] = [""]
    what: str
    of: str
    minus: str = ""
    over: str = ""
    at_most: float | None = None
    at_least: float | None = None
    quick: float | None = None
    goal: float | None = None

    def expanded(self) -> list["Budget"]:
        texts = self.model_dump(include={"what", "of", "minus", "over"})
        return [
            self.model_copy(update={key: text.format(word) for key, text in texts.items()})
            for word in self.each
        ]


class Sheet(BaseModel):
    model_config = ConfigDict(extra="forbid")

    runs: dict[str, dict[str, Any]]
    quick: dict[str, dict[str, Any]]
    rounds: dict[str, int]
    capacity: dict[str, int]
    budgets: dict[str, list[Budget]]


def load(quick: bool) -> Sheet:
    sheet = Sheet.model_validate(tomllib.loads(FILE.read_text(encoding="utf-8")))
    for name, group in sheet.budgets.items():
        sheet.budgets[name] = [each for budget in group for each in budget.expanded()]
    if quick:
        for name, changes in sheet.quick.items():
            sheet.runs[name] |= changes
        sheet.rounds = dict.fromkeys(sheet.rounds, 1)
        for group in sheet.budgets.values():
            group[:] = [
                budget.model_copy(update={"at_least" if budget.at_most is None else "at_most": budget.quick})
                for budget in group
                if budget.quick is not None
            ]
    return sheet


@dataclass
class Verdict:
    what: str
    limit: str
    value: float | None = None
    working: str = ""
    """How the value came about, or why there is none."""
    broken: bool = True


class _Void(TalkoverError):
    """A figure is missing or cannot be trusted."""


def figure(path: str, source: Callable[[str], Result]) -> float:
    name, *keys = path.split(".")
    found: Any = source(name)
    if "error" in found:
        raise _Void(f"{name} failed: {found['error'].splitlines()[0]}")
    if found.get("load_saturated"):
        raise _Void(f"{name} saturated the load generator")
    if not found.get("intact", True):
        raise _Void(f"{name} was not intact")
    for key in keys:
        if (found := found.get(key)) is None:
            raise _Void(f"no figure {path}")
    return float(found)


def judge(budget: Budget, source: Callable[[str], Result]) -> Verdict:
    """A budget whose figures are void is broken, even if it has no limit."""
    limits = {"≤ ": budget.at_most, "≥ ": budget.at_least, "goal ": budget.goal}
    verdict = Verdict(
        budget.what, " ".join(f"{sign}{limit:g}" for sign, limit in limits.items() if limit is not None)
    )
    try:
        value = figure(budget.of, source)
        working = f"{value:.4g}" if budget.minus or budget.over else ""
        if budget.minus:
            value -= (minus := figure(budget.minus, source))
            working = f"({working} - {minus:.4g})" if budget.over else f"{working} - {minus:.4g}"
        if budget.over:
            if (over := figure(budget.over, source)) <= 0:
                raise _Void(f"{budget.over} is {over:g}")
            value, working = value / over, f"{working} / {over:.4g}"
    except _Void as void:
        verdict.working = str(void)
        return verdict
    verdict.value, verdict.working = value, working
    verdict.broken = (budget.at_most is not None and value > budget.at_most) or (
        budget.at_least is not None and value < budget.at_least
    )
    return verdict
