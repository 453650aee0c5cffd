"""The sign-off: is certified accuracy at one radius at least so much, on inputs like these?"""

from dataclasses import dataclass
from enum import Enum
from fractions import Fraction
from typing import NamedTuple

from raycert.maths import confidence
from raycert.report.curves import Curve
from raycert.report.tables import decimals_for
from raycert.report.wording import counted, percent, radius_name, rounded_down

LOG_ALPHA = 0.001  # the field's usual choice, assumed for a log that came without one


class Verdict(Enum):
    """Worst first. The value is the exit code."""

    FAIL = 1
    UNDECIDED = 3
    PASS = 0


class Finding(NamedTuple):
    verdict: Verdict
    why: str


@dataclass(frozen=True)
class Gate:
    radius: float
    min_accuracy: float
    confidence: float
    checks: int = 1  # how many curves must all pass

    def judge(self, curve: Curve) -> Finding:
        """Pass wrongly with probability at most 1 - confidence, and fail wrongly no more often."""
        (entry,) = curve.entries([self.radius])
        low, high = self._bounds(curve, entry.certified)
        decimals = decimals_for(curve)
        at_least = f"at least {percent(low, decimals)}%"
        at_most = f"at most {percent(high, decimals, up=True)}%"
        sure, goal = f"With {100 * self.confidence:g}% confidence", f"{100 * self.min_accuracy:g}%"
        if low >= self.min_accuracy:
            verdict = Verdict.PASS
            why = f"{sure}, {at_least} of such inputs are correct and robust, which meets {goal}."
        elif entry.lower_bound:
            verdict = Verdict.UNDECIDED
            why = f"{sure}, {at_least} of such inputs are correct and robust, short of {goal}."
        elif high < self.min_accuracy:
            verdict = Verdict.FAIL
            why = f"{sure}, {at_most} of such inputs would be certified, short of {goal}."
        else:
            verdict = Verdict.UNDECIDED
            why = f"{sure}, the true share is {at_least}, and {at_most}: {goal} lies between."
        share = percent(Fraction(entry.certified, curve.cell.examples), decimals)
        count = (
            f"{entry.certified:,} of {counted(curve.cell.examples, 'example')} ({share}%) are "
            f"certified at {curve.norm} radius {radius_name(self.radius)}."
        )
        advice = self._advice(curve, verdict, entry.out_of_reach, entry.lower_bound)
        return Finding(verdict, " ".join(filter(None, [count, why, advice, _allowance(curve)])))

    def _bounds(self, curve: Curve, certified: int) -> tuple[float, float]:
        """Missing examples count against a pass, and against a failure too."""
        planned, risk, alpha = curve.cell.examples, 1 - self.confidence, curve.alpha or LOG_ALPHA
        # If a share s of inputs is robust, an input is certified with chance <= s + alpha (1 - s).
        low = (float(confidence.lower(certified, planned, risk)) - alpha) / (1 - alpha)
        # Any one curve can fail the gate, so they share that risk. A pass needs every one of them.
        high = float(confidence.upper(certified + curve.missing, planned, risk / self.checks))
        return max(low, 0.0), high

    def _advice(self, curve: Curve, verdict: Verdict, out_of_reach: bool, off_grid: bool) -> str:
        missing = f"INCOMPLETE: no result for {counted(curve.missing, 'example')}"
        if verdict is Verdict.PASS:
            return f"{missing}, counted as not certified." if curve.missing else ""
        if curve.vacuous:
            return curve.vacuous
        if out_of_reach:
            limit = rounded_down(curve.reach or 0)
            return f"This radius is out of reach: n={curve.cell.n:,} certifies at most {limit}."
        if off_grid:
            return (
                "Adaptive sampling did not stop for this radius, certificate and alpha, so more "
                "draws could raise the count: put them in the sweep and submit again."
            )
        if curve.missing:
            return f"{missing}, counted against each verdict in turn."
        return "More examples would narrow the range." if verdict is Verdict.UNDECIDED else ""


def _allowance(curve: Curve) -> str:
    if curve.alpha is None:
        return (
            "This allows for the choice of test inputs. It takes the log's rounded radii on trust, "
            f"and assumes alpha={LOG_ALPHA:g}, which the log does not record."
        )
    return f"This allows for the choice of test inputs and for alpha={curve.alpha:g}."
