"""The frame and look that all figures share."""

import io
import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any, cast

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.gridspec import SubplotSpec
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.text import Annotation

from raycert.errors import InputError
from raycert.report.wording import counted, printable

# Okabe and Ito's palette, which stays distinct under colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
INK, MUTED = "#222222", "#666666"
MOST_PANELS = 60
CHARACTERS_PER_INCH = 15.5
# In inches: a panel's axes, and the room that its labels take to the left and below.
WIDTH, HEIGHT, LEFT, BELOW = 3.1, 2.15, 0.7, 0.85
LEAST_WIDTH, LEAST_HEIGHT = 1.3, 1.65  # of a panel with its labels
SMALL_PRINT: dict[str, Any] = {"ha": "center", "size": 7, "color": MUTED, "linespacing": 1.4}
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

    def __init__(
        self, count: int, norms: int, given: GivenAxes, size: tuple[float, float] | None
    ) -> None:
        self._legend: dict[str, Line2D] = {}
        self.caption: list[str] = []
        self._is_given = given is not None
        self._size = size
        if given is None:
            self._lay_out(count, norms)
            return
        if size:
            raise InputError("'size' is that of a new figure: leave out either it or 'ax'")
        if len(given) != count:
            raise InputError(
                f"this figure has {count} panels, and 'ax' has {len(given)}: give as many axes, "
                "or choose one norm"
            )
        self.panels = list(given)
        for axes in given:  # they were made before the fonts for our names were chosen
            axes.title.set_fontfamily(matplotlib.rcParams["font.family"])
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
        if self._size:
            across = _best_across(count, *self._size)
        down = math.ceil(count / across)
        width, height = (1.5 * WIDTH, 1.35 * HEIGHT) if count == 1 else (WIDTH, HEIGHT)
        size = across * (width + LEFT), down * (height + BELOW) - BELOW / 2
        self._figure = _Figure(figsize=self._size or size)
        self._figure.subplots_adjust(
            LEFT / size[0], BELOW / 2 / size[1], 1, 1, wspace=LEFT / width, hspace=BELOW / height
        )
        self.panels = [self._figure.add_subplot(down, across, at + 1) for at in range(count)]

    def add_to_legend(self, label: str, **look: Any) -> None:
        """A label that the legend has already is not added again, and nor is an empty one."""
        if label:
            self._legend.setdefault(printable(label), Line2D([], [], **look))

    @property
    def _words(self) -> str:
        return printable(" ".join(filter(None, self.caption)))

    def as_figure(self) -> Figure:
        """With the legend and the caption inside, so that a plain `savefig` keeps them."""
        if self._size:
            self._fit_into_size()
            return self._figure
        first = self.panels[0]
        if self._legend:
            first.legend(list(self._legend.values()), list(self._legend), fontsize="small")
        inches = self._figure.get_figwidth() * (first.get_position().width if self._is_given else 1)
        caption = textwrap.fill(self._words, max(30, int(inches * CHARACTERS_PER_INCH)))
        if self._is_given:
            under = {"xycoords": first.xaxis.label, "textcoords": "offset points", "va": "top"}
            first.annotate(caption, (0.5, 0), (0, -4), ha="center", size=7, color=MUTED, **under)  # type: ignore[arg-type]
        else:
            self._figure.set_figheight(self._figure.get_figheight() + BELOW)
            self._figure.supxlabel(caption, size=7, color=MUTED)
            self._figure.set_layout_engine("constrained")
        return self._figure

    def as_bytes(self, file_format: str) -> bytes:
        if self._size:
            self._fit_into_size()
        else:
            self._add_below()
        file = io.BytesIO()
        self._figure.savefig(
            file,
            format=file_format,
            dpi=300 if self._size else 200 if len(self.panels) < 10 else 120,
            bbox_inches=None if self._size else "tight",
            metadata=NO_DATE.get(file_format),
        )
        return file.getvalue()

    def _add_below(self) -> None:
        """The legend and the caption, outside the figure, which grows to hold them when saved."""
        legend = self._add_legend("upper center", (0.5 + LEFT / 5 / self._figure.get_figwidth(), 0))
        caption = Annotation(
            textwrap.fill(self._words, int(self._characters * 1.15)),
            xy=(0.5, 0),
            xycoords=legend,
            xytext=(0, -3),
            textcoords="offset points",
            annotation_clip=False,
            va="top",
            zorder=10,  # drawn after the legend, from which it takes its place
            **SMALL_PRINT,
        )
        self._figure.add_artist(caption)

    def _fit_into_size(self) -> None:
        """From the bottom up: the caption, the legend, and the panels in the room that is left."""
        figure = self._figure
        width, height = figure.get_size_inches()

        def top_of(artist: Artist) -> float:
            return float(artist.get_window_extent().y1 / figure.bbox.height)

        caption = figure.text(0.5, 0.03 / height, "", va="bottom", **SMALL_PRINT)
        for characters in range(int(self._characters * 1.3), 5, -2):
            caption.set_text(textwrap.fill(self._words, characters, break_on_hyphens=False))
            if caption.get_window_extent().width < figure.bbox.width:
                break
        legend = self._add_legend("lower center", (0.5, top_of(caption)))
        taken = top_of(legend if self._legend else caption)
        down, across, *_ = cast(SubplotSpec, self.panels[0].get_subplotspec()).get_geometry()
        is_too_wide = legend.get_window_extent().width > figure.bbox.width
        is_too_low = height * (1 - taken) / down < LEAST_HEIGHT
        if is_too_wide or is_too_low or width / across < LEAST_WIDTH:
            raise InputError(
                f"{width:g} by {height:g} inches cannot hold {counted(len(self.panels), 'panel')} "
                "with a legend and a caption: give a larger size, or choose fewer cells"
            )
        for at, axes in enumerate(self.panels):
            if at % across:
                axes.set_ylabel("")
        figure.set_layout_engine("constrained", rect=(0, taken, 1, 1 - taken))

    @property
    def _characters(self) -> int:
        """About as many as a line of the legend holds."""
        return int(self._figure.get_figwidth() * CHARACTERS_PER_INCH)

    def _add_legend(self, side: str, anchor: tuple[float, float]) -> Legend:
        """In as few rows as fit."""
        labels = [textwrap.fill(label, max(10, self._characters - 10)) for label in self._legend]
        rows = 1
        while True:
            legend = self._figure.legend(
                list(self._legend.values()),
                labels,
                loc=cast(Any, side),
                bbox_to_anchor=anchor,
                ncols=math.ceil(len(labels) / rows) or 1,
                columnspacing=1.0 if self._size else 1.5,
                handlelength=1.6 if self._size else 2.4,
                handletextpad=0.5,
                borderaxespad=0 if self._size else 0.5,
            )
            if rows >= len(labels) or legend.get_window_extent().width <= self._figure.bbox.width:
                return legend
            legend.remove()
            columns = math.ceil(len(labels) / rows)
            rows = math.ceil(len(labels) / (columns - 1))


def _best_across(count: int, width: float, height: float) -> int:
    """The number of columns that leaves the panels largest, at their usual shape."""

    def scale(across: int) -> float:
        return min(width / across / WIDTH, height / math.ceil(count / across) / HEIGHT)

    return max(range(1, count + 1), key=scale)


def colors_for(names: Iterable[str]) -> dict[str, Any]:
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= len(PALETTE):
        return dict(zip(distinct, PALETTE, strict=False))
    ramp = matplotlib.colormaps["viridis"](np.linspace(0, 0.9, len(distinct)))
    return dict(zip(distinct, ramp, strict=True))
