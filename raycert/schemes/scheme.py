"""What every sampling scheme says."""

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Protocol, Self

import numpy as np

from raycert.errors import RaycertError
from raycert.maths import certificates
from raycert.maths.confidence import Bound
from raycert.maths.measures import Measure
from raycert.maths.norms import parse_norm
from raycert.maths.numerics import Bools, Floats
from raycert.maths.stopping import LATEST_RULE, Question
from raycert.schemes.counts import Counts, Ints
from raycert.schemes.settling import FromAllStages, Settling

MAX_DRAWS = 10**9


class Settings(Protocol):
    """A sweep's `certify` section, as far as a scheme needs it."""

    alpha: float
    bound: Bound
    certificates: tuple[str, ...]
    radii: dict[str, tuple[float, ...]]
    within_bounds: bool


class Evidence(NamedTuple):
    """For each example, bounds that hold together with probability 1 - alpha."""

    example: Ints
    label: Ints
    candidate: Ints  # the class that `p_lower` is about
    n: Ints
    p_lower: Floats
    p_upper: Floats  # for every other class


@dataclass(frozen=True)
class Scheme(ABC):
    """How one cell is sampled. Its methods take that cell's votes, one row for each stage."""

    measure: Measure
    d: int
    n0: int | None
    n: int
    stopping_rule: int = LATEST_RULE
    width: float | None = None  # of the data's bounds

    name: ClassVar[str]
    stops_early: ClassVar[bool] = False  # if so, more draws could raise a radius
    needs_label: ClassVar[bool] = False  # if so, it bounds that class and selects none itself
    is_certain: ClassVar[bool] = False  # if so, its bounds are never wrong, whatever alpha is
    undecided: ClassVar[str] = "abstained"  # the outcome where no prediction is established

    @classmethod
    def of_sweep(cls, measure: Measure, d: int, n0: int, n: int) -> Self:
        """With only the sweep's numbers that it uses, since those go into the cell's id."""
        return cls(measure, d, None, n)

    @property
    @abstractmethod
    def stages(self) -> tuple[int, ...]:
        """The number of draws in each stage."""

    @property
    def typical_draws(self) -> int:
        """For one example. A rough figure, if the scheme stops early."""
        return sum(self.stages)

    def next_stages(self, stored: Collection[int]) -> list[int]:
        """What to sample now, for an example that is not done."""
        return [stage for stage in range(len(self.stages)) if stage not in stored]

    def done(self, votes: Counts, certify: Settings) -> Ints:
        """The examples that need no more draws."""
        rows = self.unbroken(votes)
        return rows.example.compress(rows.stage == len(self.stages) - 1)

    def settling(self, examples: Ints, certify: Settings) -> Settling:
        """`done`, for a driver that gets the stages of these examples a few at a time."""
        return FromAllStages(lambda votes: self.done(votes, certify))

    def needed(self, votes: Counts, certify: Settings) -> Bools:
        """Whether sampling for these settings alone would have drawn each row."""
        return np.ones(len(votes.stage), bool)

    @abstractmethod
    def evidence(self, votes: Counts, certify: Settings) -> Evidence:
        """The bounds of examples that are done, for these settings or for others."""

    @abstractmethod
    def unanimous_bounds(self, certify: Settings) -> tuple[Floats, Floats]:
        """The `p_lower` and `p_upper` of an example whose every vote is for one class."""

    def questions(self, certify: Settings) -> list[Question]:
        """Those that the settings put to this cell."""
        names = certificates.certificates_for(self.measure, certify.certificates)
        width = self.width if certify.within_bounds else None
        return [
            Question(name, parse_norm(norm), radii, width)
            for name in names or certify.certificates  # where none applies, they give radius 0
            for norm, radii in certify.radii.items()
        ]

    def stopped_by_theorem(self, asked: Question, evidence: Evidence, certify: Settings) -> bool:
        """Whether sampling stopped by the theorem that now gives the radii, not by a looser one."""
        return True

    def established(self, evidence: Evidence) -> Bools:
        """Whether each candidate is known to be the smoothed classifier's prediction."""
        return evidence.p_lower > evidence.p_upper

    def radii(self, asked: Question, p_lower: Floats, p_upper: Floats) -> Floats:
        theorem = asked.certificate, self.measure, self.d, asked.q
        return certificates.radius(*theorem, p_lower, p_upper, width=asked.width)

    def reach(self, asked: Question, certify: Settings) -> float:
        """The radius that unanimous votes get. No input can get a larger one."""
        return float(self.radii(asked, *self.unanimous_bounds(certify)))

    def draws_needed(self, asked: Question, certify: Settings, radius: float) -> int | None:
        """The smallest n that could certify this radius, if any that is allowed could."""

        def reaches(n: int) -> bool:
            return radius < replace(self, n=n).reach(asked, certify)

        return (
            bisect_left(range(MAX_DRAWS), True, lo=1, key=reaches) if reaches(MAX_DRAWS) else None
        )

    def frequencies(self, votes: Counts) -> Floats | None:
        """For the paper's Algorithm 1: the top class's raw share, where that class is the label."""
        return None

    def advice(self, certify: Settings) -> str | None:
        """A better way to these answers, if there is one."""
        return None

    def unbroken(self, votes: Counts) -> Counts:
        """Each example's stages up to its first missing one, checked against the scheme."""
        place_in_example = np.arange(len(votes.stage)) - np.searchsorted(
            votes.example, votes.example
        )
        return self.checked(votes.where(votes.stage == place_in_example))

    def checked(self, rows: Counts) -> Counts:
        expected = np.array([*self.stages, -1])[np.minimum(rows.stage, len(self.stages))]
        if len(wrong := rows.example[(rows.n != expected) | (rows.totals() != expected)]):
            raise RaycertError(
                f"the stored votes of example {wrong[0]} do not add up to their stage's draws: "
                "restore the run's 'votes' folder, or submit to a new output"
            )
        return rows
