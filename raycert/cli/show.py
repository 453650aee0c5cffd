"""The short view of a run, with which `submit`, `demo`, `certify` and `import` end."""

import shlex
import shutil

import click

from raycert.analysis.results import Results
from raycert.report import notes, terminal
from raycert.report.accuracy_tables import short_tables
from raycert.report.report import Report
from raycert.report.wording import printable


def show_results(results: Results) -> None:
    """Print the certified accuracy, all that qualifies it, and where the files are."""
    report = Report([results])
    click.echo(terminal.render(short_tables(report), notes.short_notes(report), terminal_width()))
    location = printable(results.store.folder.location)
    click.echo(f"\nParquet tables: {location}")
    click.echo(f"Intervals, LaTeX and figures: raycert report {shlex.quote(location)}")


def warn(text: str) -> None:
    click.echo("\n".join(terminal.wrapped(text, terminal_width())), err=True)


def terminal_width() -> int:
    return shutil.get_terminal_size().columns
