"""The short view of a run, with which `submit`, `demo`, `certify` and `import` end."""

import math
import shlex
import shutil
from collections.abc import Sequence

import click

from raycert.analysis.results import Results
from raycert.report import notes, terminal
from raycert.report.accuracy_tables import accuracy_table
from raycert.report.report import Report
from raycert.report.wording import printable

MOST_RADII = 24


def show_results(results: Results) -> None:
    """Print the certified accuracy, all that qualifies it, and where the files are."""
    report = Report([results])
    tables = [
        accuracy_table(report.in_norm(norm), _some_of(grid), intervals=False)
        for norm, grid in report.grids.items()
    ]
    said = [*notes.remarks(report), *notes.cautions(report)]
    if any(len(grid) > MOST_RADII for grid in report.grids.values()):
        said.insert(0, "Only some of the radii are shown here. The report has them all.")
    click.echo(terminal.render(tables, said, terminal_width()))
    location = printable(results.store.folder.location)
    click.echo(f"\nParquet tables: {location}")
    click.echo(f"Intervals, LaTeX and figures: raycert report {shlex.quote(location)}")


def warn(text: str) -> None:
    click.echo("\n".join(terminal.wrapped(text, terminal_width())), err=True)


def terminal_width() -> int:
    return shutil.get_terminal_size().columns


def _some_of(grid: Sequence[float]) -> Sequence[float]:
    return grid[:: math.ceil(len(grid) / MOST_RADII)]
