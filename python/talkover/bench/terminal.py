"""Progress and results on a terminal."""

from collections.abc import Iterator
from contextlib import contextmanager

import rich.table
from rich import box
from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from talkover.bench import run
from talkover.bench.tables import Summary

PIPE_COLUMNS = 160
"""Wide enough that a row in a log is one line."""


@contextmanager
def progress_bar(label: str) -> Iterator[run.Progress]:
    """A bar on standard error; where that is not a terminal, a line for each phase."""
    console = Console(stderr=True, highlight=False)
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        TextColumn("{task.fields[up]} up"),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns, console=console, auto_refresh=False, transient=True, disable=not console.is_terminal
    ) as bar:
        task, shown = bar.add_task(label, total=1, up=0), ""

        def update(phase: str, done: float, calls: int) -> None:
            nonlocal shown
            bar.update(
                task, description=f"{label}: {phase:<7}", completed=min(done, 0.999), up=calls, refresh=True
            )
            if phase != shown and not console.is_terminal:
                console.print(f"{label}: {phase}")
            shown = phase

        yield update


def show(summary: Summary) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = PIPE_COLUMNS
    console.print(summary.title, style="bold")
    for table in summary.tables:
        drawn = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False)
        for index, heading in enumerate(table.header):
            drawn.add_column(heading, justify="right" if index else "left")
        for row in table.rows:
            drawn.add_row(*map(escape, row))
        console.print()
        console.print(drawn)
    console.print()
    for good, note in summary.notes:
        console.print(note, style="green" if good else "red", markup=False)
