"""The adaptive scheme. Its looks, bounds and stopping rule are in `maths.stopping`."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raycert.maths import stopping
from raycert.maths.numerics import Bools, Floats
from raycert.maths.stopping import Question
from raycert.schemes.counts import Counts, Ints
from raycert.schemes.scheme import Evidence, Scheme, Settings
from raycert.schemes.settling import Settling

# At each look: the label's votes so far, its best rival's, and the best bounds so far.
_Looks = tuple[Ints, Ints, Floats, Floats]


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

    def settling(self, examples: Ints, certify: Settings) -> Settling:
        return _FromTotals(self, examples, certify)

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
        return self.is_open_at(rows.stage, self._looks(rows, certify), certify)

    def is_open_at(self, look: Ints, found: _Looks, certify: Settings) -> Bools:
        return stopping.is_open(
            look,
            *found,
            n=self.n,
            alpha=certify.alpha,
            bound=certify.bound,
            measure=self.measure,
            d=self.d,
            questions=self.questions(certify),
            rule=self.stopping_rule,
        )

    def _looks(self, rows: Counts, certify: Settings) -> _Looks:
        top = _running(np.add, rows.split(rows.label, rows.counts)[0], rows.stage)
        rival = np.zeros_like(top)
        if _needs_rivals(certify):
            # A class that got no vote in a stage has no entry there, and keeps its earlier total.
            rival = _running(np.maximum, rows.split(rows.label, _class_totals(rows))[1], rows.stage)
        low, up = stopping.look_bounds(rows.stage, top, rival, self.n, certify.alpha, certify.bound)
        low, up = _running(np.maximum, low, rows.stage), _running(np.minimum, up, rows.stage)
        return top, rival, low, up


class _FromTotals:
    """Decides as `Adaptive.done` does, from what each example's last look has left."""

    def __init__(self, scheme: Adaptive, examples: Ints, certify: Settings) -> None:
        self._scheme, self._examples, self._certify = scheme, examples, certify
        self._top = np.zeros(len(examples), np.int64)
        self._p_lower, self._p_upper = np.zeros(len(examples)), np.ones(len(examples))
        self._others: defaultdict[int, Counter[int]] = defaultdict(Counter)  # of open examples

    def done(self, rows: Counts) -> Ints:
        scheme, certify = self._scheme, self._certify
        place = self._examples.searchsorted(scheme.checked(rows).example)
        depth = np.arange(len(place)) - place.searchsorted(place)  # among its example's rows
        is_last = np.roll(depth, -1) == 0

        def carried(how: np.ufunc, earlier: NDArray[Any], values: NDArray[Any]) -> NDArray[Any]:
            so_far = np.asarray(how(earlier[place], _running(how, values, depth)))
            earlier[place[is_last]] = so_far[is_last]
            return so_far

        top = carried(np.add, self._top, rows.split(rows.label, rows.counts)[0])
        rival = self._rivals(rows) if _needs_rivals(certify) else np.zeros_like(top)
        low, up = stopping.look_bounds(
            rows.stage, top, rival, scheme.n, certify.alpha, certify.bound
        )
        low, up = carried(np.maximum, self._p_lower, low), carried(np.minimum, self._p_upper, up)
        is_open = scheme.is_open_at(rows.stage, (top, rival, low, up), certify)
        done = np.unique(rows.example[~is_open])
        for example in self._others.keys() & done.tolist():
            del self._others[example]
        return done

    def _rivals(self, rows: Counts) -> Ints:
        """Add each row to its example's totals, and return the best rival's after it."""
        is_other = rows.classes != rows.label[rows.row]
        entries = zip(rows.classes[is_other].tolist(), rows.counts[is_other].tolist(), strict=True)
        lengths = np.bincount(rows.row[is_other], minlength=len(rows.n)).tolist()
        rivals = []
        for example, length in zip(rows.example.tolist(), lengths, strict=True):
            totals = self._others[example]
            for name, count in islice(entries, length):
                totals[name] += count
            rivals.append(max(totals.values(), default=0))
        return np.array(rivals, np.int64)


def _needs_rivals(certify: Settings) -> bool:
    """A bound on one class does not depend on the others' votes, which are slow to add up."""
    return certify.bound != "one_class"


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


def _running(how: np.ufunc, values: NDArray[Any], depth: Ints) -> NDArray[Any]:
    """Each row's value, combined with those of the `depth` rows before it: its example's."""
    values = values.copy()
    for look in range(1, depth.max(initial=0) + 1):
        at = np.flatnonzero(depth == look)
        values[at] = how(values[at], values[at - 1])
    return values
