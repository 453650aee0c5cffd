"""The exhaustive scheme: noise with few outcomes, of which every one votes. It has no alpha."""

from typing import Self

import numpy as np

from raycert.maths import splitting
from raycert.maths.measures import Measure, Split
from raycert.maths.numerics import Bools, Floats, floats
from raycert.schemes.counts import Counts
from raycert.schemes.scheme import Evidence, Scheme, Settings


class Exhaustive(Scheme):
    """One stage, in which draw j is the noise's j-th outcome. The shares are exact."""

    name = "exhaustive"
    is_certain = True

    @classmethod
    def of_sweep(cls, measure: Measure, d: int, n0: int, n: int) -> Self:
        assert isinstance(measure, Split)
        return cls(measure, d, None, measure.period)

    @property
    def stages(self) -> tuple[int, ...]:
        return (self.n,)

    def evidence(self, votes: Counts, certify: Settings) -> Evidence:
        rows = self.unbroken(votes)
        winner, top, rival = splitting.tally(rows.example[rows.row], rows.classes, rows.counts)
        return Evidence(rows.example, rows.label, winner, rows.n, top / self.n, rival / self.n)

    def unanimous_bounds(self, certify: Settings) -> tuple[Floats, Floats]:
        return floats(1), floats(0)

    def established(self, evidence: Evidence) -> Bools:
        return np.ones(len(evidence.example), bool)  # a tie goes to the lower class
