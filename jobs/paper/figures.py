"""Figures 2 and 3. Colours are Okabe and Ito's, and line styles repeat what colours say."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from jobs.paper.measurements import CLOSED_FORMS, Floats, Method, Votes, levels, times_earlier

BLUE, ORANGE, GREEN, RED, SKY, GREY = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#56B4E9",
    "#777777",
)
UNIFORM = {"uniform_l2": ("ball", RED, "--"), "uniform_linf": ("cube", GREEN, "-.")}
DASHES = ("-", "--", "-.", ":")
ACCURACY, RADIUS = "certified accuracy (%)", "$\\ell_2$ radius"


def figure3(cells: list[Votes], path: Path) -> None:
    found = list(levels(cells))
    figure = Figure((2.9 * len(found), 5.8), layout="constrained")
    grid = figure.subplots(2, len(found), sharex=True, sharey=True, squeeze=False)
    for column, (gaussian, *rows) in zip(grid.T, found, strict=True):
        title = f"{gaussian.dataset}, $\\sigma$ = {gaussian.scale:g}"
        column[0].set_title(title, fontsize=11)
        column[1].set(xlabel=RADIUS, xscale="log", xlim=(1e-3, 5))
        for axes, uniform in zip(column, rows, strict=True):
            tight = gaussian.radii("neyman_pearson")
            _curve(axes, tight, "Gaussian, Neyman-Pearson", color=GREY, ls=":")
            _curve(axes, gaussian.radii(), "Gaussian, TV", color=BLUE)
            for cell in uniform:
                name, colour, dashes = UNIFORM[cell.measure]
                _curve(axes, cell.radii(), f"uniform on the {name}, TV", color=colour, ls=dashes)
            ratios = (f"{UNIFORM[c.measure][0]} {times_earlier(c, gaussian):.1f}x" for c in uniform)
            text = f"{', '.join(ratios)} earlier"
            axes.text(0.99, 0.99, text, transform=axes.transAxes, ha="right", va="top", fontsize=9)
    grid[0, 0].set_ylabel(f"r = $\\sigma$, as in the paper\n{ACCURACY}")
    grid[1, 0].set_ylabel(f"equal deviation in each pixel\n{ACCURACY}")
    legend = grid[0, 0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=4, frameon=False)
    _save(figure, path)


def figure2(balls: list[Votes], compared: Votes, methods: list[Method], path: Path) -> None:
    figure = Figure((11.6, 3.9), layout="constrained")
    left, middle, right = figure.subplots(1, 3, width_ratios=(1, 1.15, 0.75))
    for cell, colour, dashes in zip(balls, (BLUE, RED, GREEN, "black"), DASHES, strict=False):
        _curve(left, cell.radii(), f"r = {cell.scale:.3g}", color=colour, ls=dashes)
    left.set_title(f"{balls[0].dataset}, uniform on the ball, TV", fontsize=11)
    _draw_accuracies(middle, methods)
    middle.set_title(f"{compared.dataset}, Gaussian, $\\sigma$ = {compared.scale:g}", fontsize=11)
    for axes in (left, middle):
        axes.set(xlabel=RADIUS, ylabel=ACCURACY, xlim=(0, None))
    left.legend(frameon=False, fontsize=9, loc="lower center", bbox_to_anchor=(0.72, 0.02))
    middle.legend(frameon=False, fontsize=9, ncols=2, loc="upper right")
    _draw_times(right, methods)
    right.set_title(f"Time for {len(compared.p_lower)} radii", fontsize=11)
    _save(figure, path)


def _draw_accuracies(axes: Axes, methods: list[Method]) -> None:
    styles = {"tv": (BLUE, "-"), "kl": (RED, "-"), "renyi": (GREEN, "-.")}
    styles["neyman_pearson"] = GREY, ":"
    radii = {method.name: method.radii for method in methods}
    for certificate, (colour, dashes) in styles.items():
        name = CLOSED_FORMS[certificate]
        _curve(axes, radii[name], name, color=colour, ls=dashes)
    duals = [method for method in methods if method.steps]
    # More steps lie on the closed form.
    for method, colour, dash in zip(duals, (SKY, ORANGE, "black"), (1.5, 3, 6), strict=False):
        _curve(axes, method.radii, method.name, color=colour, dashes=(dash, 2), lw=1.2)


def _draw_times(axes: Axes, methods: list[Method]) -> None:
    times = [1000 * method.seconds for method in methods]
    axes.plot(times, [method.name for method in methods], "o", color=BLUE)
    axes.set(xscale="log", xlabel="CPU time (ms)")
    axes.invert_yaxis()
    _tidy(axes)


def _curve(axes: Axes, radii: Floats, label: str, **style: Any) -> None:
    steps = np.sort(radii[radii > 0])
    shares = 100 * np.arange(len(steps), -1, -1) / len(radii)
    axes.step([0, *steps], shares, where="post", label=label, **style)
    axes.set_ylim(0, 100)
    _tidy(axes)


def _tidy(axes: Axes) -> None:
    axes.grid(color="#e8e8e8")
    axes.spines[["top", "right"]].set_visible(False)


def _save(figure: Figure, path: Path) -> None:
    figure.savefig(path, dpi=120)
    with Image.open(path) as picture:  # a palette makes the file a third of the size
        picture.convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)
