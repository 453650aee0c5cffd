"""One cell's results, from its votes: bounds from its scheme, and radii from the bounds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.analysis.curves import NOT_CORRECT, Curve
from raycert.analysis.groups import Groups
from raycert.analysis.source import Source, outcomes
from raycert.analysis.votes import counts_of
from raycert.maths import certificates
from raycert.maths.norms import norm_name
from raycert.maths.numerics import Bools, Floats, complement
from raycert.maths.stopping import Question
from raycert.schemes import Evidence, Ints, Scheme
from raycert.store import schemas
from raycert.store.manifest import CellRecord
from raycert.sweep.certify import BEST, Certify


class _Derived(NamedTuple):
    """All that results need of the votes."""

    done: Ints
    evidence: Evidence
    frequencies: Floats | None
    draws: int
    seconds: float


@dataclass(frozen=True)
class CellResults(Source):
    cell: CellRecord
    sampled_for: Certify
    plan: pa.Table
    groups: Groups  # its votes, of planned examples only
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
    def votes(self) -> pa.Table:
        """All groups at once. A million adaptive examples take gigabytes."""
        return pa.concat_tables(self.groups)

    @cached_property
    def done(self) -> Ints:
        return self._derived.done

    @property
    def evidence(self) -> Evidence:
        return self._derived.evidence

    @property
    def draws(self) -> int:
        return self._derived.draws

    @property
    def seconds(self) -> float:
        return self._derived.seconds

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
        if (shares := self._derived.frequencies) is None:
            return None
        asked = self._questions[curve.certificate, curve.norm]
        radii = self._radii(asked, shares[shares >= 0.5])
        estimate = replace(curve, radii=radii, counts_equal_radius=True)
        return estimate.certified(asked.radii) / self.cell.examples

    @cached_property
    def _derived(self) -> _Derived:
        """A group at a time, since no example's bounds depend on another's votes."""
        each = [self._derived_from(group) for group in self.groups]
        done, evidence, frequencies, draws, seconds = zip(*each, strict=True)
        return _Derived(
            np.concatenate(done),
            Evidence(*map(np.concatenate, zip(*evidence, strict=True))),
            None if frequencies[0] is None else np.concatenate(frequencies),
            sum(draws),
            sum(seconds),
        )

    def _derived_from(self, group: pa.Table) -> _Derived:
        rows = counts_of(group)
        done = self.scheme.done(rows, self.sampled_for)
        of_done = rows.where(np.isin(rows.example, done))
        return _Derived(
            done,
            self.scheme.evidence(of_done, self.certify),
            self.scheme.frequencies(of_done),
            int(rows.n.sum()),
            float(pc.sum(group["seconds"], min_count=0).as_py()),
        )
