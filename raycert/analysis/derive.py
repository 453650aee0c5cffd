"""One cell's results, from its votes: bounds from its scheme, and radii from the bounds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.analysis.curves import NOT_CORRECT, Curve
from raycert.analysis.source import Source, outcomes
from raycert.analysis.votes import counts_of
from raycert.maths import certificates
from raycert.maths.norms import norm_name
from raycert.maths.numerics import Bools, Floats, complement
from raycert.maths.stopping import Question
from raycert.schemes import Counts, Evidence, Ints, Scheme
from raycert.store import schemas
from raycert.store.manifest import CellRecord
from raycert.sweep.certify import BEST, Certify


@dataclass(frozen=True)
class CellResults(Source):
    cell: CellRecord
    sampled_for: Certify
    plan: pa.Table
    votes: pa.Table  # one row per key, of planned examples only
    definition: str = ""  # of its model: see `definition_of`
    borrowed_theorems: tuple[str, ...] | None = None  # another cell's, to be compared with it

    @property
    def theorems_of_best(self) -> tuple[str, ...]:
        return self.borrowed_theorems or self.sampled_for.certificates

    def judged_like(self, other: "CellResults") -> "CellResults":
        """With `best` standing for the same theorems as there."""
        if other.scheme.is_certain:  # its one certificate is none of those that its sweep lists
            return self
        return replace(self, borrowed_theorems=other.theorems_of_best)

    @cached_property
    def scheme(self) -> Scheme:
        return self.cell.sampling_scheme()

    @cached_property
    def done(self) -> Ints:
        return self.scheme.done(counts_of(self.votes), self.sampled_for)

    @cached_property
    def evidence(self) -> Evidence:
        return self.scheme.evidence(self._votes_of_done(), self.certify)

    @property
    def draws(self) -> int:
        return int(pc.sum(self.votes["n"], min_count=0).as_py())

    @property
    def seconds(self) -> float:
        return float(pc.sum(self.votes["seconds"], min_count=0).as_py())

    def curves(self) -> Iterator[Curve]:
        return (self._curve(asked, self._radii(asked)) for asked in self._questions.values())

    def certificates(self) -> Iterator[pa.Table]:
        found, (established, correct) = self.evidence, self._established_and_correct
        measure, d = self.scheme.measure, self.cell.dim
        # Within bounds, every feature is allowed the range of the one with the least unit.
        has_unequal_units = len(set(filter(None, self.cell.feature_units or ()))) > 1
        for asked in self._questions.values():
            is_loose = has_unequal_units and asked.width is not None
            radii = self._radii(asked)
            yield schemas.from_columns(
                schemas.CERTIFICATES,
                len(correct),
                **self._curve(asked, radii).names,
                **found._asdict(),
                prediction=pa.array(found.candidate, mask=~established),
                correct=correct,
                outcome=outcomes(self.scheme.undecided, established, correct),
                radius=radii,
                tight=not is_loose
                and any(
                    certificates.is_tight(each.certificate, measure, d, each.q, width=each.width)
                    for each in self._theorems(asked)
                ),
            )

    @cached_property
    def _questions(self) -> dict[tuple[str, str], Question]:
        questions = self.scheme.questions(self.certify)
        return {(asked.certificate, norm_name(asked.q)): asked for asked in questions}

    def _theorems(self, asked: Question) -> list[Question]:
        if asked.certificate != BEST:
            return [asked]
        return [replace(asked, certificate=name) for name in self.theorems_of_best]

    def _radii(self, asked: Question, shares: Floats | None = None) -> Floats:
        """From each example's bounds, unless `shares` are to stand in for them."""
        bounds = (
            (self.evidence.p_lower, self.evidence.p_upper)
            if shares is None
            else (shares, complement(shares))
        )
        # All certificates rest on the same two bounds, so taking the largest costs no alpha.
        return np.asarray(np.max([self.scheme.radii(q, *bounds) for q in self._theorems(asked)], 0))

    @cached_property
    def _established_and_correct(self) -> tuple[Bools, Bools]:
        """Whether each example has an established prediction, and whether that is its label."""
        established = self.scheme.established(self.evidence)
        return established, established & (self.evidence.candidate == self.evidence.label)

    def _curve(self, asked: Question, radii: Floats) -> Curve:
        scheme, theorems = self.scheme, self._theorems(asked)
        established, correct = self._established_and_correct
        reasons = [certificates.why_vacuous(each.certificate, scheme.measure) for each in theorems]
        return Curve(
            self.cell,
            self.plan,
            asked.certificate,
            norm_name(asked.q),
            0.0 if scheme.is_certain else self.certify.alpha,
            examples=self.done,
            radii=np.where(correct, radii, NOT_CORRECT),
            abstained=None if scheme.stops_early else int((~established).sum()),
            bound="exact" if scheme.is_certain else self.certify.bound,
            within_bounds=self.certify.within_bounds,
            p_lower=np.where(correct, self.evidence.p_lower, np.nan),
            reach=max(scheme.reach(each, self.certify) for each in theorems),
            vacuous=reasons[0] if all(reasons) else None,
            stopped_for=self._stopped_for(asked) if scheme.stops_early else None,
            theorems=frozenset(each.certificate for each in theorems),
            definition=self.definition,
        )

    def _stopped_for(self, asked: Question) -> tuple[float, ...]:
        """The radii of this question that sampling settled. At others, more draws could gain."""
        then, now = self.sampled_for, self.certify
        same_bounds = (then.alpha, then.bound) == (now.alpha, now.bound)
        same_threat = then.within_bounds == now.within_bounds or asked.q != 1
        same_theorems = all(
            each.certificate in then.certificates
            and self.scheme.stopped_by_theorem(each, self.evidence, now)
            for each in self._theorems(asked)
        )
        if same_bounds and same_threat and same_theorems:
            return then.radii.get(norm_name(asked.q), ())
        return ()

    def _algorithm_1(self, curve: Curve) -> Floats | None:
        """As the paper prints it, where a tie passes: an objective of 0 is enough."""
        if (shares := self._frequencies) is None:
            return None
        asked = self._questions[curve.certificate, curve.norm]
        radii = self._radii(asked, shares[shares >= 0.5])
        estimate = replace(curve, radii=radii, counts_equal_radius=True)
        return estimate.certified(asked.radii) / self.cell.examples

    @cached_property
    def _frequencies(self) -> Floats | None:
        return self.scheme.frequencies(self._votes_of_done())

    def _votes_of_done(self) -> Counts:
        rows = counts_of(self.votes)
        return rows.where(np.isin(rows.example, self.done))
