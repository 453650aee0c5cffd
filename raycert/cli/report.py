"""`raycert report`: tables, figures and a page."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from raycert.analysis.results import read_results
from raycert.cli import options
from raycert.cli.show import terminal_width, warn
from raycert.errors import InputError
from raycert.newfile import write_whole
from raycert.report import latex, markdown, notes, records, terminal
from raycert.report.contents import TABLES, Contents
from raycert.report.layout import PANELS, Layout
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


def _two_numbers(separator: str, example: str) -> Callable[[str], tuple[float, float]]:
    def read(typed: str) -> tuple[float, float]:
        first, found, second = typed.lower().partition(separator)
        if not found:
            raise click.BadParameter(f"write it like {example}")
        return options.number(first), options.number(second)

    return read


@click.command()
@click.argument("runs", nargs=-1, required=True)
@click.option(
    "--format",
    "form",
    type=click.Choice([*FOR_PEOPLE, *FOR_PROGRAMS], case_sensitive=False),
    default="terminal",
    help="Of the tables, which go to stdout.",
)
@click.option(
    "--table",
    multiple=True,
    type=click.Choice(TABLES, case_sensitive=False),
    metavar="NAME",
    help=f"Only this table (repeatable): {', '.join(TABLES)}. By default, the first four.",
)
@click.option("--caption", multiple=True, metavar="TEXT", help="Of the first table, then the next.")
@click.option("--label", multiple=True, metavar="KEY", help="For LaTeX's \\ref, likewise.")
@click.option(
    "--rename",
    multiple=True,
    metavar="OLD=NEW",
    help="Show a model, dataset or run under another name (repeatable).",
)
@click.option("--each-seed", is_flag=True, help="Show each seed, in place of their mean.")
@click.option("--plot", type=_FILE, help="Also draw a figure: a .png, .pdf or .svg file.")
@click.option(
    "--figure",
    type=click.Choice(FIGURES, case_sensitive=False),
    help="What --plot draws. By default, curves.",
)
@click.option(
    "--panels",
    multiple=True,
    type=click.Choice(PANELS, case_sensitive=False),
    metavar="BY",
    help=f"What gets a panel of its own (repeatable): {', '.join(PANELS)}. The rest is overlaid.",
)
@click.option(
    "--size", type=_two_numbers("x", "3.3x2.5"), metavar="WxH", help="Of the figure, in inches."
)
@click.option(
    "--radius-range",
    type=_two_numbers(":", "0:1.5"),
    metavar="FROM:TO",
    help="The radii that the figure spans.",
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
    _refuse_idle_flags(form, plot, figure, html, flags)
    contents = Contents(flags["table"], not no_intervals, flags["caption"], flags["label"])
    layout = Layout(flags["panels"], flags["size"], flags["radius_range"], not no_intervals)
    whole = _read(runs, flags)
    contents.verify(whole)
    # Made first, so that a refusal leaves no file behind.
    if form in FOR_PEOPLE:
        tables = contents.tables(whole, symbols=form == "latex")
        text = FOR_PEOPLE[form](tables, contents.notes(whole))
    else:
        text = FOR_PROGRAMS[form](whole, contents.chosen)
    if plot or html:
        # Imported here because matplotlib takes a second to load, and most reports have no figure.
        from raycert.report import figures, page

        if plot:
            _write(plot, figures.draw(whole, figure or "curves", plot.suffix[1:].lower(), layout))
        if html:
            _write(html, page.render(whole, contents, replace(layout, size=None)).encode())
        if complaint := figures.about_fonts(whole):
            warn(complaint)
    click.echo(text)
    if form in FOR_PROGRAMS:
        for caution in notes.cautions(whole):
            warn(caution)


def _refuse_idle_flags(
    form: str, plot: Path | None, figure: str | None, html: Path | None, flags: dict[str, Any]
) -> None:
    if figure and not plot:
        raise InputError("--figure chooses what --plot draws: add --plot FILE")
    if plot and plot.suffix.lower() not in PLOT_SUFFIXES:
        raise InputError(f"'{plot}' names no figure format: end it in .png, .pdf or .svg")
    if flags["size"] and not plot:
        raise InputError("--size is that of what --plot draws: add --plot FILE")
    for name in ("panels", "radius_range"):
        if flags[name] and not (plot or html):
            raise InputError(f"--{name.replace('_', '-')} shapes a figure: add --plot FILE")
    if flags["radius_range"] and figure == "p_lower":
        raise InputError("the figure p_lower has no radii: leave out --radius-range")
    if flags["label"] and form != "latex":
        raise InputError("--label is for LaTeX: add --format latex")
    if flags["caption"] and form in FOR_PROGRAMS and not html:
        raise InputError(f"{form.upper()} has no captions: leave out --caption")


def _read(runs: tuple[str, ...], flags: dict[str, Any]) -> Report:
    stored, questions = [read_results(run) for run in runs], options.questions_of(flags)
    selection = options.selection_of(flags)
    return Report(questions.put_to(stored), selection, flags["each_seed"], flags["rename"])


def _write(path: Path, content: bytes) -> None:
    write_whole(path, content)
    warn(f"Wrote {path}")
