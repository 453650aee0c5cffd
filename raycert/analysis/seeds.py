"""Curves that differ only in their model's seed, taken together as a mean and a deviation."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from raycert.analysis.curves import Curve, subsets
from raycert.maths.numerics import Floats
from raycert.store.manifest import CellRecord, LogRecord

# With the labels, these must agree for cells to be averaged. A log lacks some of them.
_CELL_SETTINGS = {"scale", "scheme", "n0", "n", "precision"}


class Estimate(NamedTuple):
    mean: Fraction  # exact, so that it can be rounded against the certificate
    deviation: float | None  # the sample deviation, if there are several seeds and all are finished
    lower_bound: bool = False  # whether more draws could raise the mean
    out_of_reach: bool = False


@dataclass(frozen=True, eq=False)
class Series:
    """A row of a table and a line of a figure: one curve, or the mean of one for each seed."""

    curves: Sequence[Curve]  # of the same examples and settings
    labels: dict[str, str]

    @property
    def first(self) -> Curve:
        """For the settings that the curves share, and never for a result."""
        return self.curves[0]

    @property
    def cell(self) -> CellRecord | LogRecord:
        return self.first.cell

    @property
    def norm(self) -> str:
        return self.first.norm

    @property
    def plan(self) -> pa.Table:
        return self.first.plan

    @property
    def is_mean(self) -> bool:
        return len(self.curves) > 1

    @property
    def seeds(self) -> tuple[int, ...]:
        return tuple(c.cell.model_seed for c in self.curves if c.cell.model_seed is not None)

    @property
    def missing(self) -> int:
        """Of the seed that lacks the most results."""
        return max(curve.missing for curve in self.curves)

    @property
    def done(self) -> int:
        return self.cell.examples - self.missing

    @property
    def has_deviation(self) -> bool:
        """That of unfinished seeds would measure how far each has come."""
        return self.is_mean and not self.missing

    @property
    def stopped_for(self) -> tuple[float, ...] | None:
        """The radii that sampling stopped early for under every seed, if it stopped early."""
        if self.first.stopped_for is None:
            return None
        shared = set.intersection(*(set(curve.stopped_for or ()) for curve in self.curves))
        return tuple(sorted(shared))

    @property
    def stopped_early(self) -> bool:
        return self.stopped_for is not None

    @property
    def largest_radius(self) -> float:
        return max(float(curve.radii.max(initial=0)) for curve in self.curves)

    @property
    def clean_accuracy(self) -> Estimate:
        """The smoothed classifier's, on unchanged inputs. An abstention counts as wrong."""
        return self._share([curve.correct for curve in self.curves], self._is_lower_bound(0))

    @property
    def abstained(self) -> Estimate | None:
        counts = [curve.abstained for curve in self.curves if curve.abstained is not None]
        return self._share(counts) if counts else None

    @property
    def average_radius(self) -> Estimate:
        radii = [Fraction(curve.average_radius) for curve in self.curves]
        return self._estimate(radii, lower_bound=self.stopped_early)

    def accuracy(self, grid: Sequence[float]) -> list[Estimate]:
        reach = np.inf if self.first.reach is None else self.first.reach
        columns = zip(*(curve.certified(grid).tolist() for curve in self.curves), strict=True)
        return [
            self._share(counts, self._is_lower_bound(radius))._replace(
                out_of_reach=bool(radius >= reach) and not any(counts)
            )
            for radius, counts in zip(grid, columns, strict=True)
        ]

    def shares(self, grid: Sequence[float] | Floats) -> Floats:
        """Certified accuracy, with a row for each seed and a column for each radius."""
        return np.array([curve.certified(grid) for curve in self.curves]) / self.cell.examples

    def mean(self, grid: Sequence[float] | Floats) -> Floats:
        """In one division, so that equal means are equal floats."""
        certified = np.sum([curve.certified(grid) for curve in self.curves], axis=0)
        return np.asarray(certified / (len(self.curves) * self.cell.examples))

    def _is_lower_bound(self, radius: float) -> bool:
        return any(c.stopped_for is not None and radius not in c.stopped_for for c in self.curves)

    def _share(self, counts: Sequence[int], lower_bound: bool = False) -> Estimate:
        shares = [Fraction(count, self.cell.examples) for count in counts]
        return self._estimate(shares, lower_bound=lower_bound)

    def _estimate(self, each: Sequence[Fraction], *, lower_bound: bool) -> Estimate:
        if not self.is_mean:
            return Estimate(each[0], None, lower_bound)
        deviation = float(statistics.stdev(each)) if self.has_deviation else None
        return Estimate(statistics.mean(each), deviation, lower_bound)


def series_of(curves: Sequence[Curve], *, each_seed: bool = False) -> list[Series]:
    """In the curves' order. Only seeds with the same examples and settings are averaged."""
    runs = _run_labels(curves)
    groups: dict[Any, list[Curve]] = defaultdict(list)
    for curve in curves:
        stands_alone = each_seed or curve.cell.model_seed is None
        groups[curve if stands_alone else (runs[curve], *_settings(curve))].append(curve)
    found = []
    for group in groups.values():
        for alike in subsets(group):
            labels = alike[0].labels | {"run": runs[alike[0]]}
            if len(alike) > 1:
                labels["seed"] = f"mean of {len(alike)} seeds"
            found.append(Series(alike, labels))
    return found


def _run_labels(curves: Sequence[Curve]) -> dict[Curve, str]:
    """Runs that each hold other seeds of a model, as a job array leaves them, count as one."""
    seeded = [curve for curve in curves if curve.cell.model_seed is not None]
    places: dict[tuple[str, str], dict[tuple[str, int | None], None]] = defaultdict(dict)
    for curve in seeded:
        places[_model(curve)][curve.run, curve.cell.model_seed] = None
    joined = {
        model: " + ".join(dict.fromkeys(run for run, _ in found))
        for model, found in places.items()
        if len({seed for _, seed in found}) == len(found)
    }
    own = {curve: curve.run for curve in curves}
    return own | {curve: joined.get(_model(curve), curve.run) for curve in seeded}


def _model(curve: Curve) -> tuple[str, str]:
    return curve.cell.model, curve.definition


def _settings(curve: Curve) -> tuple[Any, ...]:
    labels = [text for name, text in curve.labels.items() if name not in ("run", "seed")]
    of_cell = curve.cell.model_dump(include=_CELL_SETTINGS)
    question = curve.norm, curve.alpha, curve.bound, curve.stopped_early, curve.counts_equal_radius
    return *labels, *of_cell.items(), curve.cell.examples, *question, curve.theorems
