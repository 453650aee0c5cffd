"""The gate's rule: is certified accuracy at one radius at least so much, on inputs like these?"""

from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from raycert.analysis.curves import Curve, Entry
from raycert.maths import confidence
from raycert.report.accuracy_tables import decimals_for
from raycert.report.wording import counted, percent, radius_name, rounded_down
from raycert.schemes import Ints
from raycert.store.manifest import CellRecord

LOG_ALPHA = 0.001  # the field's usual choice, assumed for a log that came without one


class Verdict(Enum):
    """Worst first. The value is the exit code."""

    FAIL = 1
    UNDECIDED = 3
    PASS = 0


class Finding(NamedTuple):
    verdict: Verdict
    why: str
    examples_used: int | None = None  # this and the rest are None if the votes were not looked at
    low: float | None = None  # bounds on the accuracy, or on its change
    high: float | None = None
    certified: int | None = None
    certified_of_all: int | None = None  # once every example is settled
    gained: int | None = None  # this and the rest are only for a change
    lost: int | None = None
    baseline_certified: int | None = None
    baseline_certified_of_all: int | None = None


@dataclass(frozen=True)
class Gate:
    radius: float
    min_accuracy: float
    confidence: float
    checks: int = 1  # how many curves must all pass

    def judge(self, curve: Curve) -> Finding:
        """Pass wrongly with probability at most 1 - confidence, and fail wrongly no more often."""
        (entry,) = curve.entries([self.radius])
        low, high = self._accuracy_range(curve)
        if entry.lower_bound:  # more draws could raise the count, so it may not fail
            high = 1.0
        verdict = verdict_on(low, high, self.min_accuracy)
        decimals = decimals_for(curve)
        meaning = self.meaning(low, None if entry.lower_bound else high, decimals)
        share = percent(Fraction(entry.certified, curve.cell.examples), decimals)
        told = (
            f"Certified at {curve.norm} radius {radius_name(self.radius)}: {entry.certified:,} of "
            f"{counted(curve.cell.examples, 'example')} ({share}%). {meaning} "
        )
        why = (told + _advice(curve, entry, verdict)).strip()
        of_all = entry.certified if curve.is_settled_at(self.radius) else None
        return Finding(verdict, why, curve.cell.examples, low, high, entry.certified, of_all)

    def meaning(self, low: float, high: float | None, decimals: int) -> str:
        """What these bounds on the accuracy say of the minimum."""
        goal = exact_percent(self.min_accuracy)
        robust = f"at least {percent(low, decimals)}% of such inputs are correct and robust"
        if low >= self.min_accuracy:
            why = f"{robust}, which meets {goal}"
        elif high is None:
            why = f"{robust}, which does not establish {goal}"
        else:
            at_most = f"at most {percent(high, decimals, up=True)}%"
            why = f"{robust}, and {at_most} would be certified: {goal} lies between"
            if high < self.min_accuracy:
                why = f"{at_most} of such inputs would be certified, short of {goal}"
        return f"With {exact_percent(self.confidence)} confidence, {why}."

    def _accuracy_range(self, curve: Curve) -> tuple[float, float]:
        """Copies of an input are one piece of evidence, so a verdict must hold without them too."""
        has_copies = isinstance(curve.cell, CellRecord) and curve.cell.copies
        views = [curve, curve.of_rows(originals(curve.plan))] if has_copies else [curve]
        lows, highs = zip(*map(self._range_if_independent, views), strict=True)
        return min(lows), max(highs)

    def _range_if_independent(self, curve: Curve) -> tuple[float, float]:
        """Missing examples count against a pass, and against a failure too."""
        (certified,) = curve.certified([self.radius])
        risk, alpha = 1 - self.confidence, LOG_ALPHA if curve.alpha is None else curve.alpha
        planned, missing = curve.cell.examples, curve.missing
        low = least_robust_share(certified, planned, risk, alpha)
        # Any one curve can fail the gate, so they share that risk. A pass needs every one of them.
        high = float(confidence.upper(certified + missing, planned, risk / self.checks))
        return low, high


def least_robust_share(certified: int, examples: int, risk: float, alpha: float) -> float:
    """A bound on the share of robust inputs, which is too high with probability at most `risk`."""
    # If a share s of inputs is robust, an input is certified with chance <= s + alpha (1 - s).
    # Solving for s turns a lower bound on that chance into one on s.
    return max((float(confidence.lower(certified, examples, risk)) - alpha) / (1 - alpha), 0.0)


def verdict_on(low: float, high: float, goal: float) -> Verdict:
    if low >= goal:
        return Verdict.PASS
    return Verdict.FAIL if high < goal else Verdict.UNDECIDED


def exact_percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def originals(plan: pa.Table) -> Ints:
    """The rows of the first example with each digest."""
    return np.unique(plan["input_digest"].to_numpy(), return_index=True)[1]


def allowance(curve: Curve) -> str:
    """What the stated confidence covers."""
    if curve.alpha is None:
        return (
            "The confidence covers the choice of test inputs. It takes the log's rounded radii on "
            f"trust, and assumes alpha={LOG_ALPHA:g}, which the log does not record."
        )
    if curve.alpha == 0:
        return (
            "The confidence covers the choice of test inputs. Exact certificates have no alpha, "
            "provided that the model repeats its votes when it is served."
        )
    return (
        "The confidence covers the choice of test inputs, taken as a random sample, and the chance "
        f"alpha={curve.alpha:g} that each certificate is false."
    )


def why_hopeless(curve: Curve, entry: Entry) -> str | None:
    """Why no votes could certify this radius, if none could."""
    if curve.vacuous or not entry.out_of_reach:
        return curve.vacuous
    limit = rounded_down(curve.reach or 0)
    return f"The radius is out of reach: n={curve.cell.n:,} certifies at most {limit}."


def _advice(curve: Curve, entry: Entry, verdict: Verdict) -> str:
    advice = []
    if curve.missing:
        counts = "count as not certified" if verdict is Verdict.PASS else "could go either way"
        advice.append(f"INCOMPLETE: those with no result ({curve.missing:,}) {counts}.")
    if verdict is Verdict.PASS:
        return " ".join(advice)
    if reason := why_hopeless(curve, entry):
        advice.append(reason)
    elif entry.lower_bound:
        advice.append(
            "Adaptive sampling did not stop for this radius, certificate and alpha, so more draws "
            "could raise the count: put them in the sweep and submit again."
        )
    elif verdict is Verdict.UNDECIDED and not curve.missing:
        advice.append("More examples would narrow the range.")
    return " ".join(advice)
