"""The best noise level at each radius."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from raycert.analysis.compare import Envelope, envelopes
from raycert.errors import InputError
from raycert.maths.numerics import Floats
from raycert.report.contents import NO_ENVELOPE
from raycert.report.figures.canvas import Canvas, GivenAxes, colors_for
from raycert.report.figures.captions import ABOUT_DEVIATIONS, ABOUT_DOTS, about_bands, caption_of
from raycert.report.figures.drawing import (
    add_dashes_to_legend,
    dashes_of,
    draw_deviation,
    mark,
    mark_stops,
    radius_axes,
    until_zero,
)
from raycert.report.figures.panels import Panels, grouped, titled
from raycert.report.layout import PANELS, Layout
from raycert.report.naming import for_print
from raycert.report.report import Report


def envelope_figure(report: Report, layout: Layout, given: GivenAxes) -> Canvas:
    found = [Envelope(list(map(for_print, each.levels))) for each in envelopes(report.series)]
    if not found:
        raise InputError(NO_ENVELOPE)
    # An envelope has the labels of its levels, but for their size.
    wholes = {
        replace(each.levels[0], labels=each.levels[0].labels | {"noise": ""}): each
        for each in found
    }
    panels = Panels(list(wholes), layout.panels or PANELS, each_seed=report.each_seed)
    groups = grouped(wholes, lambda whole: (panels.title(whole), whole.norm))
    levels = [level for envelope in found for level in envelope.levels]
    by_size = sorted(levels, key=lambda level: level.cell.std or 0)
    colors = colors_for(level.labels["noise"] for level in by_size)
    is_overlaid = len(groups) < len(found)
    canvas = Canvas(len(groups), len(report.grids), given, layout.size)
    for axes, ((title, norm), members) in zip(canvas.panels, groups.items(), strict=True):
        its_levels = [level for whole in members for level in wholes[whole].levels]
        radii = radius_axes(axes, report, layout, norm, titled(title, its_levels))
        for whole in members:
            if is_overlaid:
                look = {"color": panels.color(whole), "ls": dashes_of(whole)}
                _draw_envelope(axes, wholes[whole], radii, look, layout)
                canvas.add_to_legend(panels.name(whole), color=look["color"])
            else:
                _draw_levels(axes, wholes[whole], radii, colors, layout)
    if not is_overlaid:
        for name, color in colors.items():
            canvas.add_to_legend(name, color=color, lw=2.6)
    elif panels.overlays_certificates:
        add_dashes_to_legend(canvas, list(wholes))
    what = "Each line" if is_overlaid else "Thick"
    has_bands = layout.intervals and any(level.has_deviation for level in levels)
    canvas.caption = caption_of(
        levels,
        panels,
        f"{what}: the best noise level at each radius. This envelope is no single classifier's.",
        about_bands({ABOUT_DEVIATIONS: has_bands}),
        left_out=() if is_overlaid else ("noise",),
        is_model_named=is_overlaid,
    )
    if any(level.stopped_early for level in levels):
        canvas.caption.append(ABOUT_DOTS)
    return canvas


def _draw_levels(
    axes: Axes, envelope: Envelope, radii: Floats, colors: dict[str, Any], layout: Layout
) -> None:
    winners = envelope.winners(radii)
    for at, level in enumerate(envelope.levels):
        color = colors[level.labels["noise"]]
        accuracy = until_zero(level.mean(radii))
        # One point further than it wins, or the thick line would break where the winner changes.
        wins = (winners == at) | (np.append(-1, winners[:-1]) == at)
        axes.plot(radii, accuracy, color=color, lw=0.8, alpha=0.6)
        axes.plot(radii, np.where(wins, accuracy, np.nan), color=color, lw=2.6, zorder=3)
        if layout.intervals and level.has_deviation:
            draw_deviation(axes, radii, level.shares(radii) * wins, color)
        mark_stops(axes, level, color)


def _draw_envelope(
    axes: Axes, envelope: Envelope, radii: Floats, look: dict[str, Any], layout: Layout
) -> None:
    axes.plot(radii, until_zero(envelope.mean(radii)), **look)
    if layout.intervals and all(level.has_deviation for level in envelope.levels):
        shares = np.array([level.shares(radii) for level in envelope.levels])
        of_winners = shares[envelope.winners(radii), :, np.arange(len(radii))].T
        draw_deviation(axes, radii, of_winners, look["color"])
    stops = sorted({radius for level in envelope.levels for radius in level.stopped_for or ()})
    mark(axes, np.array(stops), envelope.mean(stops), look["color"])
