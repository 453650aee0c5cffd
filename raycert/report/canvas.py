"""The frame and look that all figures share. Importing this loads matplotlib."""

import io
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Annotation

from raycert.errors import InputError
from raycert.report.wording import printable

# Okabe and Ito's palette, which stays distinct under colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
INK, MUTED = "#222222", "#666666"
MOST_PANELS = 60
CHARACTERS_PER_INCH = 15.5
# In inches: a panel's axes, and the room that its labels take to the left and below.
WIDTH, HEIGHT, LEFT, BELOW = 3.1, 2.15, 0.7, 0.85
STYLE = {
    "font.size": 8.5,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.edgecolor": MUTED,
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#E8E8E8",
    "grid.linewidth": 0.6,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "lines.linewidth": 1.5,
    "legend.frameon": False,
    "text.parse_math": False,  # a dollar in a model's name is a dollar
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "raycert",
}
NO_DATE: dict[str, dict[str, Any]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


GivenAxes = Sequence[Axes] | None


class _Figure(Figure):
    def _repr_png_(self) -> bytes:
        """Jupyter shows a figure by itself only once pyplot has been used."""
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=120)
        return file.getvalue()


class Canvas:
    """A grid of panels with one legend, and one caption under it."""

    def __init__(self, count: int, norms: int, given: GivenAxes = None) -> None:
        self._legend: dict[str, Line2D] = {}
        self.caption: list[str] = []
        self._is_given = given is not None
        if given is None:
            self._lay_out(count, norms)
            return
        if len(given) != count:
            raise InputError(
                f"this figure has {count} panels, and 'ax' has {len(given)}: give as many axes, "
                "or choose one norm"
            )
        self.panels = list(given)
        self._figure = cast(Figure, given[0].get_figure(root=True))

    def _lay_out(self, count: int, norms: int) -> None:
        if count > MOST_PANELS:
            raise InputError(
                f"this figure would have {count} panels, and {MOST_PANELS} is the limit: choose "
                "with --model, --measure, --certificate or --norm"
            )
        across = min(count, 3)
        if norms > 1:
            across = min(across, norms)  # a column for each norm
        elif count == 4:
            across = 2
        down = math.ceil(count / across)
        width, height = (1.5 * WIDTH, 1.35 * HEIGHT) if count == 1 else (WIDTH, HEIGHT)
        size = across * (width + LEFT), down * (height + BELOW) - BELOW / 2
        self._figure = _Figure(figsize=size)
        self._figure.subplots_adjust(
            LEFT / size[0], BELOW / 2 / size[1], 1, 1, wspace=LEFT / width, hspace=BELOW / height
        )
        self.panels = [self._figure.add_subplot(down, across, at + 1) for at in range(count)]

    def add_to_legend(self, label: str, **look: Any) -> None:
        """A label that the legend has already is not added again."""
        self._legend.setdefault(printable(label), Line2D([], [], **look))

    def as_figure(self) -> Figure:
        """With the legend and the caption inside, so that a plain `savefig` keeps them."""
        first = self.panels[0]
        first.legend(list(self._legend.values()), list(self._legend), fontsize="small")
        inches = self._figure.get_figwidth() * (first.get_position().width if self._is_given else 1)
        words = printable(" ".join(self.caption).strip())
        caption = textwrap.fill(words, max(30, int(inches * CHARACTERS_PER_INCH)))
        if self._is_given:
            under = {"xycoords": first.xaxis.label, "textcoords": "offset points", "va": "top"}
            first.annotate(caption, (0.5, 0), (0, -4), ha="center", size=7, color=MUTED, **under)  # type: ignore[arg-type]
        else:
            self._figure.set_figheight(self._figure.get_figheight() + BELOW)
            self._figure.supxlabel(caption, size=7, color=MUTED)
            self._figure.set_layout_engine("constrained")
        return self._figure

    def as_bytes(self, file_format: str) -> bytes:
        characters = int(self._figure.get_figwidth() * CHARACTERS_PER_INCH)
        most_columns = max(1, characters // (max(map(len, self._legend)) + 6))
        rows = math.ceil(len(self._legend) / most_columns)
        legend = self._figure.legend(
            list(self._legend.values()),
            [textwrap.fill(label, characters - 10) for label in self._legend],
            loc="upper center",
            bbox_to_anchor=(0.5 + LEFT / 5 / self._figure.get_figwidth(), 0),
            ncols=math.ceil(len(self._legend) / rows),
            columnspacing=1.5,
            handlelength=2.4,
        )
        caption = Annotation(
            textwrap.fill(printable(" ".join(self.caption).strip()), int(characters * 1.15)),
            xy=(0.5, 0),
            xycoords=legend,
            xytext=(0, -3),
            textcoords="offset points",
            annotation_clip=False,
            ha="center",
            va="top",
            size=7,
            color=MUTED,
            linespacing=1.4,
            zorder=10,  # drawn after the legend, from which it takes its place
        )
        self._figure.add_artist(caption)
        file = io.BytesIO()
        self._figure.savefig(
            file,
            format=file_format,
            dpi=200 if len(self.panels) < 10 else 120,
            bbox_inches="tight",
            metadata=NO_DATE.get(file_format),
        )
        return file.getvalue()


def colors_for(names: Iterable[str]) -> dict[str, Any]:
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= len(PALETTE):
        return dict(zip(distinct, PALETTE, strict=False))
    ramp = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(distinct)))
    return dict(zip(distinct, ramp, strict=True))
