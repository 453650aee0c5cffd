"""The fixed scheme: CERTIFY of Cohen, Rosenfeld and Kolter (2019)."""

from typing import Self

import numpy as np

from raycert.maths.confidence import fixed_bounds
from raycert.maths.measures import Measure
from raycert.maths.numerics import Floats
from raycert.schemes.counts import Counts
from raycert.schemes.scheme import Evidence, Scheme, Settings

# Below this many draws an input, or above this many radii, stopping early saves little.
_ADAPTIVE_PAYS_FROM, _ADAPTIVE_PAYS_UP_TO = 2_000, 40


class Fixed(Scheme):
    """Stage 0 selects a class, and stage 1 counts it on fresh draws."""

    name = "fixed"

    @classmethod
    def of_sweep(cls, measure: Measure, d: int, n0: int, n: int) -> Self:
        return cls(measure, d, n0, n)

    @property
    def stages(self) -> tuple[int, ...]:
        return self.n0 or 0, self.n

    def evidence(self, votes: Counts, certify: Settings) -> Evidence:
        rows = self.unbroken(votes)
        selected = np.roll(rows.winners(), 1)  # moves each stage 0's winner to its stage 1
        top, rival = rows.split(selected, rows.counts)
        at = rows.stage == 1
        bounds = fixed_bounds(top[at], rival[at], self.n, certify.alpha, certify.bound)
        return Evidence(rows.example[at], rows.label[at], selected[at], rows.n[at], *bounds)

    def unanimous_bounds(self, certify: Settings) -> tuple[Floats, Floats]:
        return fixed_bounds(self.n, 0, self.n, certify.alpha, certify.bound)

    def frequencies(self, votes: Counts) -> Floats:
        rows = self.unbroken(votes)
        right = (rows.stage == 1) & (rows.winners() == rows.label)
        return np.asarray(rows.largest(rows.counts)[right] / self.n)

    def advice(self, certify: Settings) -> str | None:
        radii = sum(map(len, certify.radii.values()))
        if self.n < _ADAPTIVE_PAYS_FROM or radii > _ADAPTIVE_PAYS_UP_TO:
            return None
        return (
            "'sampling: {scheme: adaptive}' would give this table from a fraction of the forward "
            "passes, with the same guarantee. Radii between the sweep's would be lower bounds."
        )
