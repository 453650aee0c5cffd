"""Curves set against each other: the envelope over noise levels, and paired differences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from raycert.analysis.curves import INTERVAL_TAIL, Curve, subsets
from raycert.analysis.seeds import Series
from raycert.maths.numerics import Floats
from raycert.schemes import Ints


@dataclass(frozen=True)
class Envelope:
    """One model at several levels of one noise. Their best is no single classifier's."""

    levels: Sequence[Series]

    def winners(self, grid: Sequence[float] | Floats) -> Ints:
        """At each radius, the index of the best level: the least noisy of those that tie."""
        return np.asarray(np.argmax([level.mean(grid) for level in self.levels], 0))

    def mean(self, grid: Sequence[float] | Floats) -> Floats:
        """The best level's accuracy at each radius."""
        return np.asarray(np.max([level.mean(grid) for level in self.levels], 0))


class Difference(NamedTuple):
    radius: float
    gained: float  # examples that are certified for the curve and not for its baseline
    lost: float  # between means, both are averages over all pairs of seeds
    difference: float
    ci_low: float
    ci_high: float
    p_value: float
    lower_bounds: bool  # whether more draws could raise either side


@dataclass(frozen=True)
class Pair:
    """Two finished curves on the same examples."""

    curve: Curve
    baseline: Curve

    def differences(self, grid: Sequence[float]) -> Iterator[Difference]:
        """With Bonett and Price's interval for paired shares, and McNemar's exact test."""
        examples = self.curve.cell.examples
        for ours, theirs in zip(self.curve.entries(grid), self.baseline.entries(grid), strict=True):
            both = int((self.curve.holds(ours.radius) & self.baseline.holds(ours.radius)).sum())
            gained, lost = ours.certified - both, theirs.certified - both
            up, down = (gained + 1) / (examples + 2), (lost + 1) / (examples + 2)
            variance = (up + down - (up - down) ** 2) / (examples + 2)
            margin = float(-special.ndtri(INTERVAL_TAIL) * variance**0.5)
            yield Difference(
                ours.radius,
                gained,
                lost,
                (gained - lost) / examples,
                max(up - down - margin, -1.0),
                min(up - down + margin, 1.0),
                min(2 * float(special.bdtr(min(gained, lost), gained + lost, 0.5)), 1.0),
                ours.lower_bound or theirs.lower_bound,
            )


@dataclass(frozen=True)
class Comparison:
    """Two finished series on the same examples."""

    series: Series
    baseline: Series

    @property
    def is_of_means(self) -> bool:
        return self.series.is_mean or self.baseline.is_mean

    def differences(self, grid: Sequence[float]) -> Iterator[Difference]:
        if self.is_of_means:
            return map(self._of_means, grid)
        return Pair(self.series.first, self.baseline.first).differences(grid)

    def _of_means(self, radius: float) -> Difference:
        """With Welch's t interval, whose variance is that over examples plus those over seeds.

        Seeds are independent of each other, even where two models give them the same number.
        """
        sides = self.series, self.baseline
        ours, theirs = (np.mean([c.holds(radius) for c in side.curves], axis=0) for side in sides)
        # As in Bonett and Price's interval, one gain and one loss are added.
        changes = np.append(ours - theirs, [1, -1])
        over_seeds = [
            (side.shares([radius]).var(ddof=1) / len(side.curves), len(side.curves) - 1)
            for side in sides
            if side.is_mean
        ]
        parts = [(changes.var() / len(changes), len(changes) - 1), *over_seeds]
        variance = sum(part for part, _ in parts)
        freedom = variance**2 / sum(part**2 / its_freedom for part, its_freedom in parts)
        centre, error = float(changes.mean()), float(variance**0.5)
        margin = float(-special.stdtrit(freedom, INTERVAL_TAIL)) * error
        (our_accuracy,), (their_accuracy,) = (side.accuracy([radius]) for side in sides)
        return Difference(
            radius,
            float(ours @ (1 - theirs)),
            float(theirs @ (1 - ours)),
            float(our_accuracy.mean - their_accuracy.mean),
            max(centre - margin, -1.0),
            min(centre + margin, 1.0),
            2 * float(special.stdtr(freedom, -abs(centre) / error)),
            our_accuracy.lower_bound or their_accuracy.lower_bound,
        )


def envelopes(series: Sequence[Series]) -> list[Envelope]:
    """The levels of one envelope have the same seeds, so it never picks the best seed."""
    groups = defaultdict(list)
    for each in series:
        cell = each.cell
        if cell.scale is not None and not each.first.vacuous:
            noise = cell.measure, *cell.options.items()
            labels = (each.labels[name] for name in ("run", "dataset", "model", "certificate"))
            groups[*labels, noise, frozenset(each.seeds), each.norm].append(each)
    return [
        Envelope(sorted(levels, key=lambda level: level.cell.scale or 0))
        for levels in groups.values()
        if len(levels) > 1
    ]


def comparisons(series: Sequence[Series]) -> list[Comparison]:
    """Each model against the first with the same examples, noise, certificate, norm and units.

    Where there are only two cells but for their seeds, each model may have its own noise.
    """
    cells = {
        (*_model_of(each), each.labels["noise"] if each.seeds else each.cell.cell_id)
        for each in series
    }
    found = []
    for subset in subsets([each for each in series if not each.missing]):
        baselines: dict[tuple[str, ...], list[Series]] = defaultdict(list)
        for each in subset:
            noise = "" if len(cells) == 2 else each.labels["noise"]
            firsts = baselines[noise, each.labels["certificate"], each.norm, each.cell.units or ""]
            if not firsts or _model_of(each) == _model_of(firsts[0]):
                firsts.append(each)
                continue
            same_seed = (first for first in firsts if first.seeds == each.seeds)
            found.append(Comparison(each, next(same_seed, firsts[0])))
    return found


def _model_of(series: Series) -> tuple[str, str]:
    return series.labels["run"], series.labels["model"]
