"""Which examples are certified at one radius, by the votes that this radius alone would draw.

Sampling for other radii may go on with an example, and even certify it after all. Leaving those
votes out keeps a verdict the same whatever else is sampled.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from raycert.analysis.derive import CellResults
from raycert.analysis.votes import counts_of
from raycert.gate.looks import Look, Scores, looks, random_order
from raycert.gate.rule import originals
from raycert.maths.numerics import Bools
from raycert.schemes import Ints
from raycert.sweep.certify import BEST, Certify


@dataclass(frozen=True)
class Scorer:
    """For one cell, under settings that name one certificate and one radius."""

    found: CellResults
    asked: Certify
    failed: Collection[int]  # examples that will get no more votes

    @cached_property
    def sampled_for(self) -> Certify:
        if self.asked.certificates != (BEST,):
            return self.asked
        return self.asked.model_copy(update={"certificates": self.found.theorems_of_best})

    @cached_property
    def looks(self) -> list[Look]:
        return looks(random_order(self.found.plan, self.found.cell.seed))

    @cached_property
    def of_all(self) -> Scores:
        return self.certified(np.arange(len(self.found.plan)))

    def certified(self, rows: Ints) -> Scores:
        """1 for each of these rows of the plan that is certified, and 0 for each that is not."""
        found, examples = self.found, self.found.plan["example"].to_numpy()[rows]
        votes = found.votes.filter(np.isin(found.votes["example"].to_numpy(), examples))
        votes = votes.filter(found.scheme.needed(counts_of(votes), self.sampled_for))
        alone = replace(found, certify=self.asked, sampled_for=self.sampled_for, groups=[votes])
        (curve,) = alone.curves()
        (radius,) = self.asked.radii[curve.norm]

        is_settled = np.isin(examples, curve.examples)
        is_certified = np.isin(examples, curve.examples[curve.holds(radius)])
        # An older stopping rule may have given up on what more draws would certify.
        is_lower_bound = curve.stopped_for is not None and radius not in curve.stopped_for
        could_be = is_certified | ~is_settled | is_lower_bound
        is_awaited = ~is_settled & ~np.isin(examples, list(self.failed))
        least, most = is_certified.astype(np.int64), could_be.astype(np.int64)
        return Scores(least, most, self._is_original[rows], is_awaited)

    def changed_from(self, baseline: "Scorer", rows: Ints) -> Scores:
        """1 for each of these rows that gained its certificate, and -1 for each that lost it."""
        new, old = self.certified(rows), baseline.certified(rows)
        is_awaited = new.is_awaited | old.is_awaited
        return Scores(new.least - old.most, new.most - old.least, new.is_original, is_awaited)

    @cached_property
    def _is_original(self) -> Bools:
        rows = np.arange(len(self.found.plan))
        return np.isin(rows, originals(self.found.plan) if self.found.cell.copies else rows)
