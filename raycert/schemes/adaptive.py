"""The adaptive scheme. Its looks, bounds and stopping rule are in `maths.stopping`."""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raycert.maths import stopping
from raycert.maths.numerics import Bools, Floats
from raycert.maths.stopping import Question
from raycert.schemes.counts import Counts, Ints
from raycert.schemes.scheme import Evidence, Scheme, Settings


class Adaptive(Scheme):
    """Each stage is a look at the label's votes so far. The class is fixed before any draw."""

    name = "adaptive"
    stops_early = True
    needs_label = True
    undecided = "not_certified"

    @cached_property
    def stages(self) -> tuple[int, ...]:
        return tuple(np.diff(stopping.looks(self.n), prepend=0).tolist())

    @property
    def typical_draws(self) -> int:
        return min(self.n, 22 * math.isqrt(self.n))  # fits a 7-radius CIFAR-10 table

    def next_stages(self, stored: Collection[int]) -> list[int]:
        return super().next_stages(stored)[:1]

    def done(self, votes: Counts, certify: Settings) -> Ints:
        rows = self.unbroken(votes)
        # One closed look ends an example: a sweep with more radii may have sampled past it.
        return np.unique(rows.example[~self._is_open(rows, certify)])

    def needed(self, votes: Counts, certify: Settings) -> Bools:
        rows = self.unbroken(votes)
        closed = rows.where(~self._is_open(rows, certify))
        examples, place = np.unique(votes.example, return_inverse=True)
        last_stage = np.full(len(examples), len(self.stages))
        np.minimum.at(last_stage, examples.searchsorted(closed.example), closed.stage)
        return np.asarray(votes.stage <= last_stage[place])

    def evidence(self, votes: Counts, certify: Settings) -> Evidence:
        rows = self.unbroken(votes)
        _, _, p_lower, p_upper = self._looks(rows, certify)
        last = np.roll(rows.stage, -1) == 0  # the next row begins another example
        label, n = rows.label[last], np.cumsum(self.stages)[rows.stage[last]]
        return Evidence(rows.example[last], label, label, n, p_lower[last], p_upper[last])

    def unanimous_bounds(self, certify: Settings) -> tuple[Floats, Floats]:
        return stopping.look_bounds(-1, self.n, 0, self.n, certify.alpha, certify.bound)

    def stopped_by_theorem(self, asked: Question, evidence: Evidence, certify: Settings) -> bool:
        then = replace(self, measure=stopping.measure_of_rule(self.measure, self.stopping_rule))
        if then == self:
            return True
        bounds = evidence.p_lower, evidence.p_upper
        same_radii = np.array_equal(then.radii(asked, *bounds), self.radii(asked, *bounds))
        return same_radii and then.reach(asked, certify) == self.reach(asked, certify)

    def _is_open(self, rows: Counts, certify: Settings) -> Bools:
        return stopping.is_open(
            rows.stage,
            *self._looks(rows, certify),
            n=self.n,
            alpha=certify.alpha,
            bound=certify.bound,
            measure=self.measure,
            d=self.d,
            questions=self.questions(certify),
            rule=self.stopping_rule,
        )

    def _looks(self, rows: Counts, certify: Settings) -> tuple[Ints, Ints, Floats, Floats]:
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
