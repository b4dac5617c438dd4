"""The HTML report: one file, with its plots drawn as inline SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from html import escape

from talkover.bench.capacity import Capacity
from talkover.bench.run import Result
from talkover.bench.tables import TIMINGS, Summary, Table, summarise

Curves = Mapping[str, Sequence[tuple[float, float]]]

WIDTH, HEIGHT, LEFT, BOTTOM, MARGIN = 440, 240, 46, 38, 12
STYLE = """
:root { color-scheme: light dark; --c0: #2f7de1; --c1: #e0762b; --rule: #8884 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; margin-bottom: .5rem }
p { margin: .4rem 0; padding: .4rem .8rem; border-left: 4px solid #d33; background: #8881 }
p.good { border-color: #2a9d55 }
section { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(26rem, 100%), 1fr));
  gap: 1.5rem 2.5rem; align-items: start; margin: 1.8rem 0 }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
table.wide { grid-column: 1 / -1 }
th, td { padding: .25rem .4rem; text-align: right; border-bottom: 1px solid var(--rule) }
th:first-child, td:first-child { text-align: left }
figure { margin: 0; max-width: 34rem }
figcaption b { display: block }
figcaption span { margin-right: 1rem; font-size: .85rem }
text { fill: currentColor; font-size: 11px; opacity: .75 }
line { stroke: var(--rule) }
polyline { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round }
circle { fill: currentColor }
"""


def render(outcome: Result | Capacity) -> str:
    summary = summarise(outcome)
    parts = [
        _section(summary, _search_plots(outcome) if isinstance(outcome, Capacity) else _run_plots(outcome))
    ]
    if isinstance(outcome, Capacity) and outcome.calls:
        best = next(run for run in outcome.runs if run["calls"] == outcome.calls and not run["shortfall"])
        parts.append(_section(summarise(best), _run_plots(best)))
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        f"<title>talkover bench: {escape(summary.title)}</title>"
        f"<style>{STYLE}</style>{''.join(parts)}</html>\n"
    )


def _section(summary: Summary, plots: Iterator[str]) -> str:
    notes = "".join(
        f'<p class="{"good" if good else "bad"}">{escape(note)}</p>' for good, note in summary.notes
    )
    tables = "".join(map(_table, summary.tables))
    sections = f"<section>{tables}</section><section>{''.join(plots)}</section>"
    return f"<h1>{escape(summary.title)}</h1>{notes}{sections}"


def _table(table: Table) -> str:
    def row(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    rows = row(table.header, "th") + "".join(row(cells, "td") for cells in table.rows)
    return f'<table class="{"wide" if len(table.header) > 2 else "narrow"}">{rows}</table>'


def _run_plots(result: Result) -> Iterator[str]:
    seconds = {
        TIMINGS[f"{name}_ms"]: [
            (x, y) for x, y in enumerate(result.get(f"{name}_p99_by_second", ()), 1) if y is not None
        ]
        for name in ("pacing", "uplink")
    }
    yield _plot("p99 of each second", "second of the window", "ms", seconds)
    for title, names in {
        "Steadiness": ("pacing_ms", "uplink_ms"),
        "First audio": ("first_audio_ms", "first_audio_fifo_ms"),
        "Barge-in": ("barge_in_ms", "barge_in_fifo_ms"),
        "Call set-up": ("setup_ms", "burst_setup_ms"),
    }.items():
        curves = {
            TIMINGS[name]: list(enumerate(result[name]["percentiles"])) for name in names if result.get(name)
        }
        yield _plot(title, "percentile", "ms", curves)


def _search_plots(capacity: Capacity) -> Iterator[str]:
    runs = sorted(capacity.runs, key=lambda run: run["calls"])
    timings = {
        TIMINGS[name]: [(run["calls"], run[name]["p99"]) for run in runs if run.get(name)]
        for name in ("pacing_ms", "uplink_ms")
    }
    yield _plot("p99 by load", "calls", "ms", timings)
    shares = {
        label: [(run["calls"], 100 * run[name]) for run in runs if name in run]
        for name, label in (("server_cpu", "Server"), ("load_cpu", "Load generator"))
    }
    yield _plot("CPU by load", "calls", "% of a core", shares)


def _ticks(values: Sequence[float]) -> list[float]:
    """About five round numbers that span zero and all of `values`."""
    low, high = min(0, *values), max(0, *values)
    rough = (high - low or 1) / 5
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [step * index for index in range(math.floor(low / step), max(1, math.ceil(high / step)) + 1)]


def _plot(title: str, x_unit: str, y_unit: str, curves: Curves) -> str:
    points = [point for curve in curves.values() for point in curve]
    if not points:
        return ""
    xs, ys = (_ticks(values) for values in zip(*points, strict=True))

    def x(value: float) -> float:
        return round(LEFT + (value - xs[0]) / (xs[-1] - xs[0]) * (WIDTH - LEFT - 2 * MARGIN), 1)

    def y(value: float) -> float:
        return round(MARGIN + (ys[-1] - value) / (ys[-1] - ys[0]) * (HEIGHT - BOTTOM - MARGIN), 1)

    marks = [f'<text x="{x(xs[-1])}" y="{HEIGHT - 4}" text-anchor="end">{x_unit}</text>']
    marks += (f'<text x="{x(tick)}" y="{y(ys[0]) + 16}" text-anchor="middle">{tick:g}</text>' for tick in xs)
    for tick in ys:
        marks.append(f'<line x1="{LEFT}" x2="{x(xs[-1])}" y1="{y(tick)}" y2="{y(tick)}"/>')
        marks.append(f'<text x="{LEFT - 6}" y="{y(tick) + 4}" text-anchor="end">{tick:g}</text>')
    legend = ""
    for index, (label, curve) in enumerate(item for item in curves.items() if item[1]):
        colour = f'style="color: var(--c{index})"'
        legend += f"<span {colour}>● {escape(label)}</span>"
        dots = (
            "".join(f'<circle cx="{x(a)}" cy="{y(b)}" r="2.5"/>' for a, b in curve) if len(curve) < 50 else ""
        )
        marks.append(
            f'<g {colour}><polyline points="{" ".join(f"{x(a)},{y(b)}" for a, b in curve)}"/>{dots}</g>'
        )
    svg = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{title}">{"".join(marks)}</svg>'
    return f"<figure><figcaption><b>{title}, {y_unit}</b>{legend}</figcaption>{svg}</figure>"
