"""`python -m benches`: check the budgets."""

import dataclasses
import json
import signal
from pathlib import Path
from typing import TextIO

import click

from benches import budgets, chart
from benches.sources import TARGET, Sources, cargo
from talkover.bench import Result
from talkover.bench.tables import Summary, Table
from talkover.bench.terminal import show
from talkover.errors import TalkoverError

KERNELS = "kernels"
"""The name of the criterion benchmarks, which print their own figures and have no budget."""
FILE = click.Path(dir_okay=False, path_type=Path)
QUALITY = {
    "passband_hz": "Flat to, Hz",
    "alias_db": "Worst alias, dB",
    "delay_ms": "Delay, ms",
}


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("names", nargs=-1, type=click.Choice([*budgets.load(quick=False).budgets, KERNELS]))
@click.option("--quick", is_flag=True, help="A two-minute subset, with margins for noise.")
@click.option("--search", is_flag=True, help="Search for our capacity beyond what the budgets ask.")
@click.option("--save", type=FILE, default=TARGET / "bench.json", help="Where the figures go, as JSON.")
@click.option(
    "--reuse", type=click.File(), help="Take figures from an earlier --save, and run only the rest."
)
@click.option("--chart", "svg", type=FILE, help="Also draw the headline figures into this SVG file.")
def main(
    names: tuple[str, ...], quick: bool, search: bool, save: Path, reuse: TextIO | None, svg: Path | None
) -> None:
    """Check the named budgets of benches/budgets.toml, or all. Exits with 1 if one is broken."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sheet = budgets.load(quick)
    chosen = [budget for name in names or sheet.budgets for budget in sheet.budgets.get(name, ())]
    kernels = KERNELS in names or not (names or quick or reuse)
    if not chosen and not kernels:
        raise click.UsageError("--quick leaves out all of these budgets")
    earlier: dict[str, Result] = json.load(reuse)["figures"] if reuse else {}
    made = {name: figures for name, figures in earlier.items() if "error" not in figures}
    sources, verdicts = Sources(sheet, made, search), []
    save.parent.mkdir(parents=True, exist_ok=True)
    for budget in chosen:
        verdicts.append(budgets.judge(budget, sources))
        saved = {"quick": quick, "verdicts": verdicts, "figures": made}
        save.write_text(json.dumps(saved, default=dataclasses.asdict), encoding="utf-8")
    if kernels:
        try:
            cargo("bench", "--bench", KERNELS, "--", "--quiet")
        except TalkoverError as error:
            verdicts.append(budgets.Verdict("The kernels' benchmarks run", "", working=str(error)))
    if svg:
        svg.write_text(chart.draw(made), encoding="utf-8")
    if verdicts:
        show(_summary(verdicts, made.get("micro", {})))
    raise SystemExit(any(verdict.broken for verdict in verdicts))


def _summary(verdicts: list[budgets.Verdict], micro: Result) -> Summary:
    rows = [
        [
            each.what,
            each.working,
            "" if each.value is None else f"{each.value:.4g}",
            each.limit,
            "BROKEN" * each.broken,
        ]
        for each in verdicts
    ]
    tables = [Table(["Budget", "Figures", "Value", "Limit", ""], rows)]
    filters = [
        [name.removeprefix("resample-"), *(str(figures[key]) for key in QUALITY)]
        for name, figures in micro.items()
        if "passband_hz" in figures
    ]
    if filters:
        tables.append(Table(["Resampler", *QUALITY.values()], filters))
    broken = [(False, f"Broken: {each.what}") for each in verdicts if each.broken]
    return Summary("Budgets", tables, broken or [(True, "Every budget holds.")])


if __name__ == "__main__":
    main()
