"""One cell's `certificates` and `accuracy`, from its votes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.analysis.schemes import Evidence, Fixed, Reals, Scheme, scheme_of
from raycert.analysis.votes import Ints
from raycert.maths import certificates, confidence
from raycert.maths.measures import Measure
from raycert.maths.norms import norm_name
from raycert.maths.reach import largest_radius
from raycert.maths.stopping import Question
from raycert.store import schemas
from raycert.store.manifest import CellRecord
from raycert.sweep.certify import BEST, Certify

INTERVAL_TAIL = 0.025  # `ci_low` to `ci_high` is a two-sided 95% interval


@dataclass(frozen=True)
class CellResults:
    cell: CellRecord
    votes: pa.Table  # one row per key, of planned examples only
    certify: Certify
    sampled_for: Certify

    @cached_property
    def scheme(self) -> Scheme:
        return scheme_of(self.cell)

    @cached_property
    def done(self) -> Ints:
        return self.scheme.done(self.votes, self.sampled_for)

    @cached_property
    def evidence(self) -> Evidence:
        return self.scheme.evidence(self._finished, self.certify)

    @property
    def draws(self) -> int:
        return int(pc.sum(self.votes["n"], min_count=0).as_py())

    @property
    def seconds(self) -> float:
        return float(pc.sum(self.votes["seconds"], min_count=0).as_py())

    def certificates(self) -> Iterator[pa.Table]:
        """A table for each certificate and norm."""
        found = self.evidence
        established, correct = self.verdicts()
        outcomes = pa.array([self.scheme.undecided, "wrong", "certified"])
        per_example = {
            **found._asdict(),
            "prediction": pa.array(found.candidate, mask=~established),
            "correct": correct,
            "outcome": outcomes.take(established.astype(int) + correct),
        }
        for asked in self.certify.questions:
            yield schemas.from_columns(
                schemas.CERTIFICATES,
                len(correct),
                **self._names(asked),
                **per_example,
                radius=self.radii(asked),
                tight=any(certificates.is_tight(*each) for each in self._theorems(asked)),
            )

    def accuracy(self) -> Iterator[pa.Table]:
        """A table for each certificate and norm."""
        _, correct = self.verdicts()
        scores = self.scheme.raw_scores(self._finished) if isinstance(self.scheme, Fixed) else None
        for asked in self.certify.questions:
            radii = np.sort(self.radii(asked)[correct])
            certified = len(radii) - np.searchsorted(radii, asked.radii, side="right")
            yield schemas.from_columns(
                schemas.ACCURACY,
                len(asked.radii),
                **self._names(asked),
                **shares(certified, len(correct), self.cell.examples),
                radius=asked.radii,
                lower_bound=off_grid(asked.radii, self.stopped_for(asked)),
                algorithm1_estimate=None if scores is None else self._estimate(asked, scores),
            )

    @cached_property
    def _finished(self) -> pa.Table:
        keep = np.isin(self.votes["example"].to_numpy(), self.done)
        return self.votes if keep.all() else self.votes.filter(keep)

    def verdicts(self) -> tuple[Any, Any]:
        """Whether each example has an established prediction, and whether that is its label."""
        found = self.evidence
        return found.established, found.established & (found.candidate == found.label)

    def _theorems(self, asked: Question) -> list[tuple[str, Measure, int, float]]:
        names = self.sampled_for.certificates if asked.certificate == BEST else [asked.certificate]
        return [(name, self.scheme.measure, self.cell.dim, asked.q) for name in names]

    def radii(self, asked: Question) -> Reals:
        return self._radii(asked, self.evidence.p_lower, self.evidence.p_upper)

    def _radii(self, asked: Question, p_lower: Reals, p_upper: Reals | None = None) -> Reals:
        # All certificates rest on the same two bounds, so taking the largest costs no alpha.
        each = [certificates.radius(*t, p_lower, p_upper) for t in self._theorems(asked)]
        return np.asarray(np.max(each, axis=0))

    def reach(self, asked: Question) -> float:
        """The radius that unanimous votes would get."""
        alpha, bound, adaptive = self.certify.alpha, self.certify.bound, self.scheme.adaptive
        return max(
            largest_radius(*each, n=self.cell.n, alpha=alpha, bound=bound, adaptive=adaptive)
            for each in self._theorems(asked)
        )

    def why_vacuous(self, asked: Question) -> str | None:
        reasons = [certificates.why_vacuous(*each[:2]) for each in self._theorems(asked)]
        return reasons[0] if all(reasons) else None

    def _estimate(self, asked: Question, scores: Reals) -> Reals:
        """Algorithm 1 as printed, where a tie passes: an objective of 0 is enough."""
        radii = np.sort(self._radii(asked, scores[scores >= 0.5]))
        return (len(radii) - np.searchsorted(radii, asked.radii)) / self.cell.examples

    def stopped_for(self, asked: Question) -> tuple[float, ...] | None:
        """The radii that sampling stopped for, or None if it did not stop early.

        At any other radius, more draws could raise the accuracy.
        """
        aim, now = self.sampled_for, self.certify
        if not self.scheme.adaptive:
            return None
        same = (aim.alpha, aim.bound) == (now.alpha, now.bound)
        if same and asked.certificate in (*aim.certificates, BEST):
            return aim.radii.get(norm_name(asked.q), ())
        return ()

    def _names(self, asked: Question) -> dict[str, Any]:
        names = {"cell_id", "model", "measure", "scale", "std", "scheme"}
        return self.cell.model_dump(include=names) | {
            "certificate": asked.certificate,
            "norm": norm_name(asked.q),
            "alpha": self.certify.alpha,
            "bound": self.certify.bound,
        }


def off_grid(radii: Sequence[float], stopped_for: Sequence[float] | None) -> Any:
    """For each radius, whether its accuracy is only a lower bound."""
    return ~np.isin(radii, radii if stopped_for is None else stopped_for)


def shares(certified: Ints, done: int, planned: int) -> dict[str, Any]:
    """Accuracy over the planned examples. Its interval allows for any outcome of missing ones."""
    return {
        "examples": planned,
        "examples_done": done,
        "certified": certified,
        "certified_accuracy": certified / planned,
        "ci_low": confidence.lower(certified, planned, INTERVAL_TAIL),
        "ci_high": confidence.upper(certified + planned - done, planned, INTERVAL_TAIL),
    }
