"""Figures fit for a paper. Importing this loads matplotlib."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from raycert.analysis.compare import Envelope, envelopes, subsets
from raycert.analysis.curves import Curve, name_of, varying
from raycert.errors import InputError
from raycert.maths.numerics import Floats
from raycert.report.accuracy_tables import examples_of, in_common
from raycert.report.canvas import MUTED, PALETTE, STYLE, Canvas, GivenAxes, colors_for
from raycert.report.report import Report
from raycert.report.wording import printable

DASHES: dict[str, Any] = {
    "tv": (0, (3.5, 1.5)),
    "kl": (0, (1, 1.2)),
    "renyi": (0, (5, 1.3, 1, 1.3)),
    "hockey_stick": (0, (8, 2)),
}
POINTS = 500
ABOUT_DOTS = "Adaptive sampling stopped for the dots: the rest are lower bounds."


def draw(report: Report, kind: str, file_format: str, *, intervals: bool = True) -> bytes:
    """The bytes of a PNG, PDF or SVG file. The same report gives the same bytes."""
    with style.context(["default", STYLE]):
        return KINDS[kind](report, intervals, None).as_bytes(file_format)


def plot(report: Report, kind: str, given: GivenAxes, *, intervals: bool) -> Figure:
    """A figure to show or to work on, drawn on the `given` axes if there are any."""
    if kind not in KINDS:
        raise InputError(f"there is no figure '{kind}': choose from {', '.join(KINDS)}")
    with style.context(["default", STYLE] if given is None else {"text.parse_math": False}):
        return KINDS[kind](report, intervals, given).as_figure()


def _curves(report: Report, intervals: bool, given: GivenAxes) -> Canvas:
    styling = _Styling(report.curves)
    panels = _grouped(report.curves, lambda curve: (styling.panel_name(curve), curve.norm))
    canvas = Canvas(len(panels), len(report.grids), given)
    for axes, ((panel_name, norm), curves) in zip(canvas.panels, panels.items(), strict=True):
        radii = _radius_axes(axes, report, norm, _titled(panel_name, curves))
        for curve in curves:
            look = {"color": styling.color(curve), "ls": _dashes(curve)}
            found = curve.columns(radii)
            accuracy = _until_zero(found["certified_accuracy"])
            last = _last_stop(curve)
            axes.plot(radii, np.where(radii <= last, accuracy, np.nan), **look)
            axes.plot(radii, np.where(radii >= last, accuracy, np.nan), alpha=0.4, lw=1, **look)
            # With most examples missing, the band would cover the whole panel.
            if intervals and curve.missing < len(curve.radii):
                low, high = 100 * found["ci_low"], 100 * found["ci_high"]
                reached = radii <= min(curve.radii.max(), last)
                axes.fill_between(radii, low, high, reached, color=look["color"], alpha=0.11, lw=0)
            _mark_stops(axes, curve, look["color"])
            canvas.add_to_legend(styling.name(curve), color=look["color"])
    if "certificate" in varying(report.curves):
        for dashes, alike in _grouped(report.curves, _dashes).items():
            names = dict.fromkeys(curve.labels["certificate"] for curve in alike)
            canvas.add_to_legend(" or ".join(names), color=MUTED, ls=dashes)
    canvas.caption = _caption(report.curves)
    if intervals:
        canvas.caption.insert(1, "Bands: pointwise 95% intervals over the choice of test inputs.")
    if any(curve.stopped_early for curve in report.curves):
        canvas.caption.append(ABOUT_DOTS)
    return canvas


def _envelopes(report: Report, _: bool, given: GivenAxes) -> Canvas:
    found = envelopes(report.curves)
    if not found:
        raise InputError("an envelope needs one model at two or more levels of one noise")
    curves = [curve for envelope in found for curve in envelope.curves]
    by_level = sorted(curves, key=lambda curve: curve.cell.std or 0)
    colors = colors_for(curve.cell.level_name for curve in by_level)
    labels = [name for name in varying(curves) if name != "noise"]
    canvas = Canvas(len(found), len(report.grids), given)
    for axes, envelope in zip(canvas.panels, found, strict=True):
        first = envelope.curves[0]
        title = ", ".join(filter(None, [name_of(first, labels), first.cell.measure]))
        radii = _radius_axes(axes, report, first.norm, _titled(title, envelope.curves))
        _draw_envelope(axes, envelope, radii, colors)
    for name, color in colors.items():
        canvas.add_to_legend(name, color=color, lw=2.6)
    canvas.caption = _caption(curves)
    canvas.caption.insert(
        1, "Thick: the best noise level at each radius. This envelope is no single classifier's."
    )
    if any(curve.stopped_early for curve in curves):
        canvas.caption.append(ABOUT_DOTS)
    return canvas


def _draw_envelope(axes: Axes, envelope: Envelope, radii: Floats, colors: dict[str, Any]) -> None:
    winners = envelope.winners(radii)
    for at, curve in enumerate(envelope.curves):
        color = colors[curve.cell.level_name]
        accuracy = _until_zero(curve.certified(radii) / curve.cell.examples)
        # One point further than it wins, or the thick line would break where the winner changes.
        wins = (winners == at) | (np.append(-1, winners[:-1]) == at)
        axes.plot(radii, accuracy, color=color, lw=0.8, alpha=0.6)
        axes.plot(radii, np.where(wins, accuracy, np.nan), color=color, lw=2.6, zorder=3)
        _mark_stops(axes, curve, color)


def _p_lowers(report: Report, _: bool, given: GivenAxes) -> Canvas:
    sampled = [curve for curve in report.curves if curve.p_lower is not None]
    curves = [same[0] for same in _grouped(sampled, lambda c: (c.run, c.cell.cell_id)).values()]
    if not curves:
        raise InputError("imported logs hold no p_lower: plot their curves instead")
    styling = _Styling(curves)
    panels = _grouped(curves, styling.panel_name)
    canvas = Canvas(len(panels), 1, given)
    # Exact shares can be 1, which has no place on this axis: such curves run to its end.
    every_bound = np.concatenate([np.asarray(curve.p_lower) for curve in curves])
    highest = every_bound[every_bound < 1].max(initial=0.9)
    most_nines = math.ceil(-math.log10(1 - highest))
    nines = np.linspace(math.log10(2), most_nines, POINTS)  # the axis is -log10(1 - p)
    ticks = {math.log10(2): "0.5"} | {k: "0." + "9" * k for k in range(1, most_nines + 1)}
    for axes, (panel_name, members) in zip(canvas.panels, panels.items(), strict=True):
        axes.set(xlim=(nines[0], most_nines), ylim=(0, 100), title=_titled(panel_name, members))
        axes.set(xlabel="lower bound p on the label's probability", ylabel="p_lower above p (%)")
        axes.set_xticks(list(ticks), list(ticks.values()))
        for curve in members:
            bounds = np.sort(np.nan_to_num(np.asarray(curve.p_lower)))
            above = len(bounds) - np.searchsorted(bounds, 1 - 10**-nines, side="right")
            axes.plot(nines, _until_zero(above / curve.cell.examples), color=styling.color(curve))
            canvas.add_to_legend(styling.name(curve), color=styling.color(curve))
    canvas.caption = _caption(curves, ("certificate",))
    canvas.caption.insert(1, "The share of all examples that are correct with p_lower above p.")
    if any(curve.stopped_early for curve in curves):
        canvas.caption.append("Adaptive sampling stops early, so its curves are lower bounds.")
    return canvas


KINDS: dict[str, Callable[[Report, bool, GivenAxes], Canvas]] = {
    "curves": _curves,
    "envelope": _envelopes,
    "p_lower": _p_lowers,
}


class _Styling:
    """A colour for each cell or, where colours run out, a panel for each model and measure."""

    def __init__(self, curves: Sequence[Curve]) -> None:
        self._labels = [name for name in varying(curves) if name != "certificate"] or ["model"]
        self._sizes_differ = len({examples_of(curve) for curve in curves}) > 1
        too_many = len({name_of(curve, self._labels) for curve in curves}) > len(PALETTE)
        self._color_by_level = too_many and "noise" in self._labels
        ordered = sorted(curves, key=lambda c: c.cell.std or 0) if too_many else curves
        self._colors = colors_for(map(self.name, ordered))

    def panel_name(self, curve: Curve) -> str:
        if not self._color_by_level:
            return ""
        who = name_of(curve, [name for name in self._labels if name != "noise"])
        return ", ".join(filter(None, [who, curve.cell.measure]))

    def name(self, curve: Curve) -> str:
        if self._color_by_level:
            return curve.cell.level_name or "level unknown"
        name = name_of(curve, self._labels)
        if curve.missing:
            return f"{name} (incomplete: {examples_of(curve)})"
        return f"{name} ({examples_of(curve)} examples)" if self._sizes_differ else name

    def color(self, curve: Curve) -> Any:
        return self._colors[self.name(curve)]


def _dashes(curve: Curve) -> Any:
    return DASHES.get(curve.certificate, "-")


def _grouped(curves: Sequence[Curve], key: Callable[[Curve], Any]) -> dict[Any, list[Curve]]:
    groups = defaultdict(list)
    for curve in curves:
        groups[key(curve)].append(curve)
    return groups


def _radius_axes(axes: Axes, report: Report, norm: str, title: str) -> Floats:
    """Label a panel, and return the radii to draw. All panels of a norm share them."""
    largest = max(curve.radii.max(initial=0) for curve in report.in_norm(norm))
    end = 1.04 * (largest or report.grids[norm][-1] or 1)
    axes.set(xlim=(0, end), ylim=(0, 100), ylabel="certified accuracy (%)", title=title)
    q = norm[1:].replace("inf", r"\infty")
    axes.set_xlabel(rf"$\ell_{{{q}}}$ radius", parse_math=True)
    axes.locator_params(axis="x", nbins=6)
    return np.union1d(np.linspace(0, end, POINTS), [r for r in report.grids[norm] if r < end])


def _until_zero(accuracy: Floats) -> Floats:
    """In percent, and ending where it reaches 0 instead of running along the axis."""
    return np.where(np.append(1, accuracy[:-1]) > 0, 100 * accuracy, np.nan)


def _last_stop(curve: Curve) -> float:
    """Past this radius, a drop in the curve shows only where adaptive sampling stopped."""
    if curve.stopped_for is None:
        return math.inf
    return max((radius for radius in curve.stopped_for if radius < (curve.reach or 0)), default=0)


def _mark_stops(axes: Axes, curve: Curve, color: Any) -> None:
    radii = np.array(curve.stopped_for or ())
    accuracy = 100 * curve.certified(radii) / curve.cell.examples
    axes.plot(radii[accuracy > 0], accuracy[accuracy > 0], "o", ms=3.2, color=color, clip_on=False)


def _titled(title: str, curves: Sequence[Curve]) -> str:
    incomplete = " (incomplete)" if any(curve.missing for curve in curves) else ""
    return textwrap.fill(printable(title + incomplete), 50) if title else ""


def _caption(curves: Sequence[Curve], left_out: Sequence[str] = ()) -> list[str]:
    """First what all curves share, then what limits them."""
    shared = in_common(curves, [*(varying(curves) or ["model"]), *left_out])
    sentences = [f"{shared}." if shared else ""]
    if any(curve.missing for curve in curves):
        sentences.append("INCOMPLETE: examples with no result count as not certified.")
    if len(subsets(curves)) > 1:
        sentences.append("The curves are not known to share the same examples.")
    if any(curve.within_bounds for curve in curves) and not left_out:
        sentences.append("Within bounds: only for attacks that stay within the data's bounds.")
    if any(curve.vacuous for curve in curves) and not left_out:
        sentences.append("kl and renyi give radius 0 under uniform noise.")
    return sentences
