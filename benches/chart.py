"""The headline figures as one SVG, legible on a light or a dark page."""

from collections.abc import Iterator

from talkover.bench import Result

PANELS = {
    "Calls per core (more is better)": ("calls", ("capacity_talkover", "capacity_tuned", "capacity_pipecat")),
    "CPU per call-second, ms": ("cpu_ms_per_call_second", ("ours", "floor", "tuned", "pipecat")),
    "Memory per call, KiB": ("rss_kb_per_call", ("ours", "tuned", "pipecat")),
    "Pacing error at p99 with the GIL held, ms": ("pacing_ms", ("held", "tuned_held")),
}
OTHERS = {"tuned": "Tuned Python", "pipecat": "Pipecat", "floor": "Socket floor"}
PANEL_WIDTH, PANEL_HEIGHT, LABEL_WIDTH, BAR_WIDTH, ROW = 420, 150, 96, 180, 26


def _panel(title: str, key: str, sources: dict[str, Result]) -> Iterator[str]:
    yield f'<text y="16" font-weight="600" font-size="14">{title}</text>'
    values = {
        name: found[key]["p99"] if key == "pacing_ms" else found[key] for name, found in sources.items()
    }
    for row, (name, value) in enumerate(values.items()):
        other = next((label for word, label in OTHERS.items() if word in name), None)
        top, width = 30 + ROW * row, max(1, round(BAR_WIDTH * value / max(values.values())))
        text = f"{value:.0f}" if value >= 100 else f"{value:.3g}"
        if key == "calls":
            text += "" if sources[name]["limited_by"] == "server" else " or more"
        else:
            text += f'<tspan font-size="11"> at {sources[name]["calls"]} calls</tspan>'
        fill = "#9aa4b1" if other else "#2f7de1"
        yield f'<text y="{top + 14}">{other or "talkover"}</text>'
        yield f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width}" height="18" rx="2" fill="{fill}"/>'
        yield f'<text x="{LABEL_WIDTH + width + 6}" y="{top + 14}">{text}</text>'


def draw(made: dict[str, Result]) -> str:
    """One panel for each headline that `made` has figures for."""
    panels: list[str] = []
    medians = {name: made["cpu"][name] for name in made.get("cpu", {}).get("rounds", ())}
    made = made | {name: made[name] | {"cpu_ms_per_call_second": cpu} for name, cpu in medians.items()}
    for title, (key, names) in PANELS.items():
        if sources := {name: made[name] for name in names if made.get(name, {}).get(key)}:
            row, column = divmod(len(panels), 2)
            place = f"translate({8 + column * PANEL_WIDTH} {8 + row * PANEL_HEIGHT})"
            panels.append(f'<g transform="{place}">{"".join(_panel(title, key, sources))}</g>\n')
    size = f"{2 * PANEL_WIDTH + 16} {(len(panels) + 1) // 2 * PANEL_HEIGHT}"
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size}" font-family="system-ui, sans-serif" '
        f'font-size="13" fill="#747d89">\n{"".join(panels)}</svg>\n'
    )
