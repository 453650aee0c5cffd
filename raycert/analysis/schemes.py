"""The sampling schemes: their stages, when an example is done, and what its votes establish.

A cell's scheme is part of its identity, and this is the only way from stored votes to bounds. So
the fixed scheme's bounds are never applied to votes that were stopped early.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from raycert.analysis.votes import Counts, Ints
from raycert.errors import RaycertError
from raycert.maths import confidence, stopping
from raycert.maths.measures import MEASURES, Measure
from raycert.store.manifest import CellRecord
from raycert.sweep.certify import Certify

Reals = NDArray[np.float64]


class Evidence(NamedTuple):
    """For each example, bounds that hold together with probability 1 - alpha."""

    example: Ints
    label: Ints
    candidate: Ints  # the class that `p_lower` is about
    n: Ints
    p_lower: Reals
    p_upper: Reals

    @property
    def established(self) -> NDArray[np.bool_]:
        """Whether the candidate is known to be the smoothed classifier's prediction."""
        return self.p_lower > self.p_upper


@dataclass(frozen=True)
class Scheme(ABC):
    """Its methods take one cell's votes, one row per key, sorted by example and stage."""

    measure: Measure
    d: int
    n0: int
    n: int
    stopping_rule: int = stopping.LATEST_RULE

    adaptive: ClassVar[bool]
    undecided: ClassVar[str]  # the outcome of an example with no established prediction

    @property
    @abstractmethod
    def stages(self) -> tuple[int, ...]:
        """The number of draws in each stage."""

    @property
    def typical_draws(self) -> int:
        """A rough figure for one example. The adaptive one fits a 7-radius CIFAR-10 table."""
        return min(self.n, 22 * math.isqrt(self.n)) if self.adaptive else sum(self.stages)

    @abstractmethod
    def next_stages(self, stored: Collection[int]) -> list[int]:
        """What to sample now, for an example that is not done."""

    @abstractmethod
    def done(self, votes: pa.Table, certify: Certify) -> Ints:
        """The examples that need no more draws."""

    @abstractmethod
    def evidence(self, votes: pa.Table, certify: Certify) -> Evidence:
        """The bounds of examples that are done, for these questions or for others."""

    def _unbroken(self, votes: pa.Table) -> Counts:
        """Each example's stages up to its first missing one, checked against the scheme."""
        example, stage = votes["example"].to_numpy(), votes["stage"].to_numpy()
        in_order = stage == np.arange(len(stage)) - np.searchsorted(example, example)
        rows = Counts.of(votes if in_order.all() else votes.filter(in_order))
        expected = np.array([*self.stages, -1])[np.minimum(rows.stage, len(self.stages))]
        if len(wrong := rows.example[(rows.n != expected) | (rows.totals() != expected)]):
            raise RaycertError(
                f"the stored votes of example {wrong[0]} do not add up to their stage's draws: "
                "restore the run's 'votes' folder, or submit to a new output"
            )
        return rows


class Fixed(Scheme):
    """Stage 0 selects a class, and stage 1 counts it on fresh draws."""

    adaptive = False
    undecided = "abstained"

    @property
    def stages(self) -> tuple[int, ...]:
        return self.n0, self.n

    def next_stages(self, stored: Collection[int]) -> list[int]:
        return [stage for stage in (0, 1) if stage not in stored]

    def done(self, votes: pa.Table, certify: Certify) -> Ints:
        rows = self._unbroken(votes)
        return rows.example.compress(rows.stage == 1)

    def evidence(self, votes: pa.Table, certify: Certify) -> Evidence:
        rows = self._unbroken(votes)
        selected = np.roll(rows.winners(), 1)  # moves each stage 0's winner to its stage 1
        top, rival = rows.split(selected, rows.counts)
        at = rows.stage == 1
        bounds = confidence.fixed_bounds(top[at], rival[at], self.n, certify.alpha, certify.bound)
        return Evidence(rows.example[at], rows.label[at], selected[at], rows.n[at], *bounds)

    def raw_scores(self, votes: pa.Table) -> Reals:
        """The paper's Algorithm 1: the top class's raw frequency, where that class is the label."""
        rows = self._unbroken(votes)
        right = (rows.stage == 1) & (rows.winners() == rows.label)
        return np.asarray(rows.largest(rows.counts)[right] / self.n)


class Adaptive(Scheme):
    """Each stage is a look at the label's votes so far. The class is fixed before any draw."""

    adaptive = True
    undecided = "not_certified"

    @cached_property
    def stages(self) -> tuple[int, ...]:
        return tuple(np.diff(stopping.looks(self.n), prepend=0).tolist())

    def next_stages(self, stored: Collection[int]) -> list[int]:
        return [stage for stage in range(len(self.stages)) if stage not in stored][:1]

    def done(self, votes: pa.Table, certify: Certify) -> Ints:
        rows = self._unbroken(votes)
        is_open = stopping.is_open(
            rows.stage,
            *self._looks(rows, certify),
            n=self.n,
            alpha=certify.alpha,
            bound=certify.bound,
            measure=self.measure,
            d=self.d,
            questions=certify.questions,
            rule=self.stopping_rule,
        )
        # Any look will do: an earlier sweep with more radii may have sampled past the stop.
        return np.unique(rows.example[~is_open])

    def evidence(self, votes: pa.Table, certify: Certify) -> Evidence:
        rows = self._unbroken(votes)
        _, _, p_lower, p_upper = self._looks(rows, certify)
        last = np.roll(rows.stage, -1) == 0
        label, n = rows.label[last], np.cumsum(self.stages)[rows.stage[last]]
        return Evidence(rows.example[last], label, label, n, p_lower[last], p_upper[last])

    def _looks(self, rows: Counts, certify: Certify) -> tuple[Ints, Ints, Reals, Reals]:
        """At each look: the label's votes so far, its best rival's, and the best bounds so far."""
        top, rival = rows.split(rows.label, _class_totals(rows))
        # A class that got no vote in a stage has no entry there, and keeps its earlier total.
        top, rival = _running(np.maximum, top, rows.stage), _running(np.maximum, rival, rows.stage)
        low, up = stopping.look_bounds(rows.stage, top, rival, self.n, certify.alpha, certify.bound)
        low, up = _running(np.maximum, low, rows.stage), _running(np.minimum, up, rows.stage)
        return top, rival, low, up


def _class_totals(rows: Counts) -> Ints:
    """For each entry, its class's votes in this and all earlier stages of its example."""
    example = rows.example[rows.row]
    order = np.lexsort((rows.classes, example))  # stable, so stages stay in order
    counts = rows.counts[order]
    starts = (np.diff(example[order], prepend=-1) | np.diff(rows.classes[order], prepend=-1)) != 0
    sums = np.cumsum(counts)
    totals = np.empty_like(counts)
    totals[order] = sums - np.maximum.accumulate((sums - counts) * starts)
    return totals


def _running(best: np.ufunc, values: NDArray[Any], stage: Ints) -> NDArray[Any]:
    """The best of each row's value and those of its example's earlier stages."""
    values = values.copy()
    for look in range(1, stage.max(initial=0) + 1):
        at = np.flatnonzero(stage == look)
        values[at] = best(values[at], values[at - 1])
    return values


SCHEMES: dict[str, type[Scheme]] = {"fixed": Fixed, "adaptive": Adaptive}


def scheme_of(cell: CellRecord) -> Scheme:
    measure = MEASURES[cell.measure](cell.scale)
    return SCHEMES[cell.scheme](measure, cell.dim, cell.n0 or 0, cell.n, cell.stopping_rule)
