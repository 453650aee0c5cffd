"""`raycert report`: tables, figures and a page."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from raycert.analysis.results import read_results
from raycert.cli import options
from raycert.cli.show import terminal_width, warn
from raycert.errors import InputError
from raycert.newfile import write_whole
from raycert.report import accuracy_tables, latex, markdown, notes, records, terminal
from raycert.report.report import Report

FIGURES = ("curves", "envelope", "p_lower")
PLOT_SUFFIXES = (".png", ".pdf", ".svg")

FOR_PEOPLE: dict[str, Callable[[Any, Any], str]] = {
    "terminal": lambda tables, said: terminal.render(tables, said, terminal_width()),
    "markdown": markdown.render,
    "latex": latex.render,
}
FOR_PROGRAMS = {"csv": records.as_csv, "json": records.as_json}

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command()
@click.argument("runs", nargs=-1, required=True)
@click.option(
    "--format",
    "form",
    type=click.Choice([*FOR_PEOPLE, *FOR_PROGRAMS], case_sensitive=False),
    default="terminal",
    help="Of the tables, which go to stdout.",
)
@click.option("--plot", type=_FILE, help="Also draw a figure: a .png, .pdf or .svg file.")
@click.option(
    "--figure",
    type=click.Choice(FIGURES, case_sensitive=False),
    help="What --plot draws. By default, curves.",
)
@click.option("--html", type=_FILE, help="Also write everything as one self-contained page.")
@click.option("--no-intervals", is_flag=True, help="Leave out accuracy's intervals and bands.")
@options.cell_options
@options.bound_options
@options.radius_options
def report(
    runs: tuple[str, ...],
    form: str,
    plot: Path | None,
    figure: str | None,
    html: Path | None,
    no_intervals: bool,
    **flags: Any,
) -> None:
    """Tabulate and draw the certified accuracy of RUNS, side by side. No run is changed."""
    if figure and not plot:
        raise InputError("--figure chooses what --plot draws: add --plot FILE")
    if plot and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"'{plot}' names no figure format: end it in .png, .pdf or .svg")
    whole, intervals = _read(runs, flags), not no_intervals
    # Imported here because matplotlib takes a second to load, and most reports have no figure.
    if plot:
        from raycert.report.figures import draw

        _write(plot, draw(whole, figure or "curves", plot.suffix[1:].lower(), intervals=intervals))
    if html:
        from raycert.report.page import render

        _write(html, render(whole, intervals=intervals).encode())
    if form in FOR_PEOPLE:
        tables = accuracy_tables.all_tables(whole, intervals=intervals)
        click.echo(FOR_PEOPLE[form](tables, notes.all_notes(whole, intervals=intervals)))
        return
    click.echo(FOR_PROGRAMS[form](whole))
    for caution in notes.cautions(whole):
        warn(caution)


def _read(runs: tuple[str, ...], flags: dict[str, Any]) -> Report:
    stored, questions = [read_results(run) for run in runs], options.questions_of(flags)
    return Report(questions.put_to(stored), options.selection_of(flags))


def _write(path: Path, content: bytes) -> None:
    write_whole(path, content)
    warn(f"Wrote {path}")
