"""Figures fit for a paper. Importing this loads matplotlib."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib import style
from matplotlib.figure import Figure

from raycert.analysis.curves import varying
from raycert.errors import InputError
from raycert.report.figures.canvas import STYLE, Canvas, GivenAxes
from raycert.report.figures.curves import curves_figure
from raycert.report.figures.envelope import envelope_figure
from raycert.report.figures.fonts import fonts_for
from raycert.report.figures.p_lower import p_lower_figure
from raycert.report.layout import Layout
from raycert.report.report import Report

KINDS: dict[str, Callable[[Report, Layout, GivenAxes], Canvas]] = {
    "curves": curves_figure,
    "envelope": envelope_figure,
    "p_lower": p_lower_figure,
}


def draw(report: Report, kind: str, file_format: str, layout: Layout) -> bytes:
    """The bytes of a PNG, PDF or SVG file. The same report gives the same bytes."""
    with _styled(report, ["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        return KINDS[kind](report, layout, None).as_bytes(file_format)


def plot(report: Report, kind: str, given: GivenAxes, layout: Layout) -> Figure:
    """A figure to show or to work on, drawn on the `given` axes if there are any."""
    if kind not in KINDS:
        raise InputError(f"there is no figure '{kind}': choose from {', '.join(KINDS)}")
    if complaint := about_fonts(report):
        warnings.warn(complaint, stacklevel=3)
    with _styled(report, ["default", STYLE] if given is None else {"text.parse_math": False}):
        return KINDS[kind](report, layout, given).as_figure()


def about_fonts(report: Report) -> str:
    """Which font to install, if a name cannot be drawn."""
    with style.context("default"):
        return fonts_for(_names_in(report)).complaint


@contextmanager
def _styled(report: Report, look: Any) -> Iterator[None]:
    with style.context(look):
        families = fonts_for(_names_in(report)).families
        with matplotlib.rc_context({"font.family": families}):
            yield


def _names_in(report: Report) -> set[str]:
    """The user's own words. A run's name is drawn only where it tells series apart."""
    shown = {"dataset", "model", *varying(report.series)}
    return {series.labels[name] for series in report.series for name in shown}
