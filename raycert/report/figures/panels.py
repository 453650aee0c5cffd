"""Which series share a panel, and the name and colour that tell them apart within it."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

from raycert.analysis.curves import name_of
from raycert.analysis.seeds import Series
from raycert.report.figures.canvas import PALETTE, colors_for
from raycert.report.naming import differing
from raycert.report.setting import examples_of
from raycert.report.wording import printable

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)


class Panels:
    """For series with the labels of `naming.for_print`. A certificate is told by its dashes."""

    def __init__(
        self, series: Sequence[Series], chosen: Sequence[str], *, each_seed: bool = False
    ) -> None:
        self.labels = differing(series)
        named = [name for name in self.labels if name != "certificate"]
        # Each model keeps one colour for all its seeds, unless nothing else differs.
        self.shares_colors = each_seed and "seed" in named and len(named) > 1
        if self.shares_colors:
            named.remove("seed")
        too_many = len({name_of(each, named) for each in series}) > len(PALETTE)
        if chosen:
            wanted = {*chosen, "measure"} if "noise" in chosen else set(chosen)
            self._titled = [name for name in self.labels if name in wanted]
        elif too_many and "noise" in named:
            self._titled = [name for name in named if name != "noise"]
        else:
            self._titled = []
        self.shares_colors &= "seed" not in self._titled
        self._named = [name for name in named if name not in self._titled]
        if not self._named and "model" not in self._titled:
            self._named = ["model"]
        self._sizes_differ = len({examples_of(each) for each in series}) > 1
        ordered = sorted(series, key=lambda each: each.cell.std or 0) if too_many else series
        self._colors = colors_for(name_of(each, self._named) for each in ordered)

    @property
    def shown(self) -> list[str]:
        """The labels that the caption need not repeat."""
        return [*self.labels, *self._named]

    @property
    def overlays_certificates(self) -> bool:
        return "certificate" in self.labels and "certificate" not in self._titled

    def title(self, series: Series) -> str:
        if not self._titled:
            return ""
        return name_of(series, self._titled) or series.labels["model"]

    def name(self, series: Series) -> str:
        """Empty where the panel's title says all."""
        if not self._named:
            return ""
        name = name_of(series, self._named) or series.labels["model"]
        if self._titled or self.shares_colors:
            return name  # it stands for several series, whose sizes may differ
        if series.missing:
            return f"{name} (incomplete: {examples_of(series)})"
        return f"{name} ({examples_of(series)} examples)" if self._sizes_differ else name

    def color(self, series: Series) -> Any:
        return self._colors[name_of(series, self._named)]


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def titled(title: str, series: Sequence[Series]) -> str:
    incomplete = " (incomplete)" if any(each.missing for each in series) else ""
    return textwrap.fill(printable(title + incomplete), 50) if title else ""
