"""The axes, dots, dashes and bands that figures share."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from raycert.analysis.seeds import Series
from raycert.maths.numerics import Floats
from raycert.report.figures.canvas import MUTED, Canvas
from raycert.report.figures.panels import grouped
from raycert.report.layout import Layout
from raycert.report.report import Report

DASHES: dict[str, Any] = {
    "tv": (0, (3.5, 1.5)),
    "kl": (0, (1, 1.2)),
    "renyi": (0, (5, 1.3, 1, 1.3)),
    "hockey_stick": (0, (8, 2)),
}
POINTS = 500


def dashes_of(series: Series) -> Any:
    return DASHES.get(series.first.certificate, "-")


def radius_axes(axes: Axes, report: Report, layout: Layout, norm: str, title: str) -> Floats:
    """Label a panel, and return the radii to draw. All panels of a norm share them."""
    largest = max(series.largest_radius for series in report.in_norm(norm))
    start, end = layout.radius_range or (0, 1.04 * (largest or report.grids[norm][-1] or 1))
    axes.set(xlim=(start, end), ylim=(0, 100), ylabel="certified accuracy (%)", title=title)
    q = norm[1:].replace("inf", r"\infty")
    axes.set_xlabel(rf"$\ell_{{{q}}}$ radius", parse_math=True)
    axes.locator_params(axis="x", nbins=6)
    tabulated = [radius for radius in report.grids[norm] if start < radius < end]
    return np.union1d(np.linspace(start, end, POINTS), tabulated)


def until_zero(accuracy: Floats) -> Floats:
    """In percent, and ending where it reaches 0 instead of running along the axis."""
    return np.where(np.append(1, accuracy[:-1]) > 0, 100 * accuracy, np.nan)


def last_stop(series: Series) -> float:
    """Past this radius, a drop in the curve shows only where adaptive sampling stopped."""
    if series.stopped_for is None:
        return math.inf
    reach = series.first.reach or 0
    return max((radius for radius in series.stopped_for if radius < reach), default=0)


def mark_stops(axes: Axes, series: Series, color: Any) -> None:
    radii = np.array(series.stopped_for or ())
    mark(axes, radii, series.mean(radii), color)


def mark(axes: Axes, radii: Floats, accuracy: Floats, color: Any) -> None:
    start, end = axes.get_xlim()
    shown = (accuracy > 0) & (start <= radii) & (radii <= end)
    (dots,) = axes.plot(radii[shown], 100 * accuracy[shown], "o", ms=3.2, color=color)
    # A layout would make room for an unclipped line without points, at the figure's corner.
    dots.set(clip_on=False, in_layout=False)


def draw_deviation(axes: Axes, x: Floats, shares: Floats, color: Any) -> None:
    """`shares` has a row for each seed."""
    mean, deviation = 100 * shares.mean(axis=0), 100 * shares.std(axis=0, ddof=1)
    axes.fill_between(x, mean - deviation, mean + deviation, mean > 0, color=color, alpha=0.3, lw=0)


def add_dashes_to_legend(canvas: Canvas, series: Sequence[Series]) -> None:
    for dashes, alike in grouped(series, dashes_of).items():
        names = dict.fromkeys(each.labels["certificate"] or "as logged" for each in alike)
        canvas.add_to_legend(" or ".join(names), color=MUTED, ls=dashes)
