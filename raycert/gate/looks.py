"""The rule of a check that stops early: an order of the examples, and when to look at them.

Changing a number or the order here would change stored runs' verdicts, and let one be tried under
two rules. So none is a setting, and a change needs a new version that leaves this one be.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from raycert.gate.rule import Verdict, least_robust_share, verdict_on
from raycert.maths import confidence
from raycert.maths.numerics import Bools
from raycert.schemes import Ints

RULE = 1
_FEWEST_EXAMPLES = 20


class Look(NamedTuple):
    rows: Ints  # of the plan: the examples that it adds to those of the earlier looks
    share: float  # of the risk


def random_order(plan: pa.Table, seed: int) -> Ints:
    """The plan's rows, sorted by a hash.

    With the inputs in it, one seed does not pick the same places of every sorted dataset.
    """
    examples = zip(plan["example"].to_pylist(), plan["input_digest"].to_pylist(), strict=True)
    keys = (f"{seed} {example} {digest}".encode() for example, digest in examples)
    ranks = b"".join(hashlib.sha256(key).digest()[:8] for key in keys)
    return np.argsort(np.frombuffer(ranks, ">u8"), kind="stable")


def looks(order: Ints) -> list[Look]:
    """Each sees 2/3 of the next one's examples. The last has half the risk, and all examples."""
    ends = [len(order)]
    while (earlier := ends[0] * 2 // 3) >= _FEWEST_EXAMPLES:
        ends.insert(0, earlier)
    early = len(ends) - 1
    shares = [*[0.5 / early] * early, 0.5] if early else [1.0]
    return list(map(Look, np.split(order, ends[:-1]), shares))


class Scores(NamedTuple):
    """A whole number for each example. Where it is not known, it lies from `least` to `most`."""

    least: Ints
    most: Ints
    is_original: Bools  # False for a copy of another example
    is_awaited: Bools  # whether more votes would tell its score

    def followed_by(self, others: "Scores") -> "Scores":
        return Scores._make(np.concatenate(both) for both in zip(self, others, strict=True))


class Claim(Protocol):
    """That the mean score reaches a goal. Its bounds rise with every score."""

    @property
    def goal(self) -> float: ...

    def low(self, scores: Ints, risk: float) -> float: ...

    def high(self, scores: Ints, risk: float) -> float: ...


@dataclass(frozen=True)
class MinAccuracy:
    """An example scores 1 if it is certified, and otherwise 0."""

    goal: float
    alpha: float

    def low(self, scores: Ints, risk: float) -> float:
        return least_robust_share(scores.sum(), len(scores), risk, self.alpha)

    def high(self, scores: Ints, risk: float) -> float:
        return float(confidence.upper(scores.sum(), len(scores), risk))


@dataclass(frozen=True)
class MinChange:
    """An example scores 1 if it gained its certificate, -1 if it lost it, and otherwise 0."""

    goal: float

    def low(self, scores: Ints, risk: float) -> float:
        # Each of the two counts is binomial, so two exact bounds with half the risk give one.
        gained = confidence.lower(np.sum(scores > 0), len(scores), risk / 2)
        lost = confidence.upper(np.sum(scores < 0), len(scores), risk / 2)
        return float(gained - lost)

    def high(self, scores: Ints, risk: float) -> float:
        return -self.low(-scores, risk)


class Stop(NamedTuple):
    verdict: Verdict
    seen: Scores | None  # at the last look that was taken
    low: float
    high: float
    awaited: Ints  # the rows that the next look waits for
    rows: Ints  # those of `seen`


def first_verdict(
    claim: Claim,
    looks: Sequence[Look],
    score: Callable[[Ints], Scores],
    risk: float,
    checks: int,
    may_pass_on: Callable[[Ints], bool] = lambda _: True,
) -> Stop:
    """Pass wrongly with probability at most `risk`, and fail wrongly with `risk / checks`.

    The looks are fixed beforehand and share the risk, so their bounds all hold at once. A verdict
    is the same whatever the unknown scores turn out to be.
    """
    no_rows = np.empty(0, np.int64)
    stop = Stop(Verdict.UNDECIDED, None, -np.inf, np.inf, no_rows, no_rows)
    possible: set[Verdict] = set()  # those that unknown scores could have given so far
    for look in looks:
        added = score(look.rows)
        if added.is_awaited.any():
            return stop._replace(awaited=look.rows[added.is_awaited])
        seen = stop.seen.followed_by(added) if stop.seen else added
        risks = risk * look.share, risk * look.share / checks
        low, high = _bounds(claim, seen.least, seen.most, seen.is_original, *risks)
        stop = stop._replace(seen=seen, low=low, high=high, rows=np.append(stop.rows, look.rows))
        verdict = verdict_on(low, high, claim.goal)
        if verdict is Verdict.PASS and not may_pass_on(stop.rows):
            verdict = Verdict.UNDECIDED
        if verdict is not Verdict.UNDECIDED:
            return stop._replace(verdict=verdict) if possible <= {verdict} else stop
        if not np.array_equal(seen.least, seen.most):
            possible.update(_possible(claim, seen, *risks))
    return stop


def _bounds(
    claim: Claim, for_low: Ints, for_high: Ints, is_original: Bools, *risks: float
) -> tuple[float, float]:
    """Copies of an input are one piece of evidence, so a verdict must hold without them too."""
    low_risk, high_risk = risks
    views = [is_original] if is_original.all() else [np.ones_like(is_original), is_original]
    low = min(claim.low(for_low[view], low_risk) for view in views)
    return low, max(claim.high(for_high[view], high_risk) for view in views)


def _possible(claim: Claim, seen: Scores, *risks: float) -> Iterator[Verdict]:
    best_low, worst_high = _bounds(claim, seen.most, seen.least, seen.is_original, *risks)
    if best_low >= claim.goal:
        yield Verdict.PASS
    if worst_high < claim.goal:
        yield Verdict.FAIL
