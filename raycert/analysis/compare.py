"""Curves set against each other: the envelope over noise levels, and paired differences."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import special

from raycert.analysis.curves import INTERVAL_TAIL, Curve
from raycert.maths.numerics import Floats
from raycert.schemes import Ints


@dataclass(frozen=True)
class Envelope:
    """One model's curves at several levels of one noise. Their best is no single classifier's."""

    curves: Sequence[Curve]

    def winners(self, grid: Sequence[float] | Floats) -> Ints:
        """At each radius, the index of the best level: the least noisy of those that tie."""
        return np.asarray(np.argmax([c.certified(grid) / c.cell.examples for c in self.curves], 0))


class Difference(NamedTuple):
    radius: float
    gained: int  # examples that are certified for the curve and not for its baseline
    lost: int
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


def envelopes(curves: Sequence[Curve]) -> list[Envelope]:
    groups = defaultdict(list)
    for curve in curves:
        cell = curve.cell
        if cell.scale is not None and not curve.vacuous:
            noise = cell.measure, *cell.options.items()
            key = (
                curve.run,
                curve.labels["dataset"],
                cell.model,
                noise,
                curve.labels["certificate"],
                curve.norm,
            )
            groups[key].append(curve)
    return [
        Envelope(sorted(curves, key=lambda curve: curve.cell.scale or 0))
        for curves in groups.values()
        if len(curves) > 1
    ]


def pairs(curves: Sequence[Curve]) -> list[Pair]:
    """Each model against the first with the same examples, noise, certificate, norm and units.

    Where there are only two cells, their noise may differ: each model may have its own.
    """
    only_two = (
        len({(curve.run, curve.labels["model"], curve.cell.cell_id) for curve in curves}) == 2
    )
    found = []
    for subset in subsets([curve for curve in curves if not curve.missing]):
        first: dict[tuple[str, ...], Curve] = {}
        for curve in subset:
            noise = "" if only_two else curve.labels["noise"]
            key = noise, curve.labels["certificate"], curve.norm, curve.cell.units or ""
            baseline = first.setdefault(key, curve)
            if (curve.run, curve.cell.model) != (baseline.run, baseline.cell.model):
                found.append(Pair(curve, baseline))
    return found


def subsets(curves: Sequence[Curve]) -> list[list[Curve]]:
    """The curves, grouped by their examples: equal indices, labels and input digests."""
    groups: list[tuple[pa.Table, list[Curve]]] = []
    for curve in curves:
        for plan, members in groups:
            if plan is curve.plan or plan.equals(curve.plan):
                members.append(curve)
                break
        else:
            groups.append((curve.plan, [curve]))
    return [members for _, members in groups]
