"""How sure the votes are."""

import math
from dataclasses import replace

import numpy as np

from raycert.analysis.seeds import Series
from raycert.errors import InputError
from raycert.maths.numerics import Floats
from raycert.report.figures.canvas import Canvas, GivenAxes
from raycert.report.figures.captions import (
    ABOUT_DEVIATIONS,
    about_bands,
    caption_of,
)
from raycert.report.figures.drawing import (
    POINTS,
    draw_deviation,
    until_zero,
)
from raycert.report.figures.panels import Panels, grouped, titled
from raycert.report.layout import Layout
from raycert.report.naming import for_print
from raycert.report.report import Report


def p_lower_figure(report: Report, layout: Layout, given: GivenAxes) -> Canvas:
    sampled = [for_print(each) for each in report.series if each.first.p_lower is not None]
    of_cells = grouped(sampled, lambda each: (each.first.run, each.cell.cell_id)).values()
    series = [replace(s, labels=s.labels | {"certificate": ""}) for s, *_ in of_cells]
    if not series:
        raise InputError("imported logs hold no p_lower: plot their curves instead")
    panels = Panels(series, layout.panels, each_seed=report.each_seed)
    groups = grouped(series, panels.title)
    canvas = Canvas(len(groups), 1, given, layout.size)
    # Exact shares can be 1, which has no place on this axis: such curves run to its end.
    every_bound = np.concatenate([np.asarray(c.p_lower) for each in series for c in each.curves])
    highest = every_bound[every_bound < 1].max(initial=0.9)
    most_nines = math.ceil(-math.log10(1 - highest))
    nines = np.linspace(math.log10(2), most_nines, POINTS)  # the axis is -log10(1 - p)
    ticks = {math.log10(2): "0.5"} | {k: "0." + "9" * k for k in range(1, most_nines + 1)}
    for axes, (title, members) in zip(canvas.panels, groups.items(), strict=True):
        axes.set(xlim=(nines[0], most_nines), ylim=(0, 100), title=titled(title, members))
        axes.set(xlabel="lower bound p on the label's probability", ylabel="p_lower above p (%)")
        axes.set_xticks(list(ticks), list(ticks.values()))
        for each in members:
            shares, color = _shares_above(each, 1 - 10**-nines), panels.color(each)
            axes.plot(nines, until_zero(shares.mean(axis=0)), color=color)
            if layout.intervals and each.has_deviation:
                draw_deviation(axes, nines, shares, color)
            canvas.add_to_legend(panels.name(each), color=color)
    has_bands = layout.intervals and any(each.has_deviation for each in series)
    canvas.caption = caption_of(
        series,
        panels,
        "The share of all examples that are correct with p_lower above p.",
        about_bands({ABOUT_DEVIATIONS: has_bands}),
        has_radii=False,
    )
    if any(each.stopped_early for each in series):
        canvas.caption.append("Adaptive sampling stops early, so its curves are lower bounds.")
    return canvas


def _shares_above(series: Series, levels: Floats) -> Floats:
    """With a row for each seed."""
    sorted_bounds = (np.sort(np.nan_to_num(np.asarray(c.p_lower))) for c in series.curves)
    above = [len(each) - np.searchsorted(each, levels, side="right") for each in sorted_bounds]
    return np.array(above) / series.cell.examples
