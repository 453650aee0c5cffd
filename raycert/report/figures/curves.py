"""Certified accuracy against the radius."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from raycert.analysis.seeds import Series
from raycert.maths.numerics import Floats
from raycert.report.figures.canvas import Canvas, GivenAxes
from raycert.report.figures.captions import (
    ABOUT_DEVIATIONS,
    ABOUT_DOTS,
    ABOUT_INTERVALS,
    about_bands,
    caption_of,
)
from raycert.report.figures.drawing import (
    add_dashes_to_legend,
    dashes_of,
    draw_deviation,
    last_stop,
    mark_stops,
    radius_axes,
    until_zero,
)
from raycert.report.figures.panels import Panels, grouped, titled
from raycert.report.layout import Layout
from raycert.report.naming import for_print
from raycert.report.report import Report

THIN = 0.8  # in points. The usual line would hide the band of seeds that differ little.


def curves_figure(report: Report, layout: Layout, given: GivenAxes) -> Canvas:
    series = [for_print(each) for each in report.series]
    panels = Panels(series, layout.panels, each_seed=report.each_seed)
    groups = grouped(series, lambda each: (panels.title(each), each.norm))
    canvas = Canvas(len(groups), len(report.grids), given, layout.size)
    has_intervals = layout.intervals and not panels.shares_colors
    for axes, ((title, norm), members) in zip(canvas.panels, groups.items(), strict=True):
        radii = radius_axes(axes, report, layout, norm, titled(title, members))
        for each in members:
            look = {"color": panels.color(each), "ls": dashes_of(each)}
            if each.is_mean or panels.shares_colors:
                look["lw"] = THIN
            _draw_curve(axes, each, radii, look)
            if layout.intervals and each.has_deviation:
                firm = radii <= last_stop(each)
                draw_deviation(axes, radii[firm], each.shares(radii[firm]), look["color"])
            elif has_intervals and not each.is_mean:
                _draw_interval(axes, each, radii, look["color"])
            canvas.add_to_legend(panels.name(each), color=look["color"])
    if panels.overlays_certificates:
        add_dashes_to_legend(canvas, series)
    bands = {
        ABOUT_DEVIATIONS: layout.intervals and any(each.has_deviation for each in series),
        ABOUT_INTERVALS: has_intervals and not all(each.is_mean for each in series),
    }
    canvas.caption = caption_of(series, panels, about_bands(bands))
    if any(each.stopped_early for each in series):
        canvas.caption.append(ABOUT_DOTS)
    return canvas


def _draw_curve(axes: Axes, series: Series, radii: Floats, look: dict[str, Any]) -> None:
    accuracy, last = until_zero(series.mean(radii)), last_stop(series)
    axes.plot(radii, np.where(radii <= last, accuracy, np.nan), **look)
    faint: dict[str, Any] = look | {"alpha": 0.4, "lw": look.get("lw", 1)}
    axes.plot(radii, np.where(radii >= last, accuracy, np.nan), **faint)
    mark_stops(axes, series, look["color"])


def _draw_interval(axes: Axes, series: Series, radii: Floats, color: Any) -> None:
    if series.missing >= series.done:
        return  # the band would cover the whole panel
    found = series.first.columns(radii)
    reached = radii <= min(series.largest_radius, last_stop(series))
    low, high = 100 * found["ci_low"], 100 * found["ci_high"]
    axes.fill_between(radii, low, high, reached, color=color, alpha=0.11, lw=0)
