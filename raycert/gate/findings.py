"""Where a trial stopped, in words."""

from fractions import Fraction

import numpy as np

from raycert.analysis.curves import Curve
from raycert.gate.looks import Scores, Stop
from raycert.gate.rule import Finding, Gate, Verdict, exact_percent, verdict_on, why_hopeless
from raycert.report.accuracy_tables import decimals_for
from raycert.report.wording import counted, percent, radius_name

_SAMPLE_MORE = "run 'raycert check' on the sweep file, which samples them"
_SAMPLE_BASELINE = "submit the baseline's sweep with this radius, certificate and alpha"


def of_accuracy(curve: Curve, gate: Gate, stop: Stop) -> Finding:
    waiting = _waiting(stop, _SAMPLE_MORE)
    if stop.seen is None:
        return Finding(stop.verdict, waiting)
    certified, used, decimals = (
        int(stop.seen.least.sum()),
        len(stop.seen.least),
        decimals_for(curve),
    )
    sentences = [
        f"Certified at {curve.norm} radius {radius_name(gate.radius)}: {certified:,} of "
        f"{_examples(curve, used)} ({percent(Fraction(certified, used), decimals)}%).",
        _unless_in_doubt(gate.meaning(stop.low, stop.high, decimals), stop, gate.min_accuracy),
        _unknown(stop.seen),
    ]
    if stop.verdict is not Verdict.PASS:
        (entry,) = curve.entries([gate.radius])
        sentences.append(why_hopeless(curve, entry) or waiting or _narrowing(stop))
    return Finding(stop.verdict, _joined(sentences), used, stop.low, stop.high, certified)


def of_change(
    curve: Curve, radius: float, max_drop: float, level: float, stop: Stop, lacks_baseline: bool
) -> Finding:
    waiting = _waiting(stop, _SAMPLE_BASELINE if lacks_baseline else _SAMPLE_MORE)
    if stop.seen is None:
        return Finding(stop.verdict, waiting)
    gained, lost = int(np.sum(stop.seen.least > 0)), int(np.sum(stop.seen.most < 0))
    used, decimals = len(stop.seen.least), decimals_for(curve)
    low, high = percent(stop.low, decimals), percent(stop.high, decimals, up=True)
    allowed = f"a drop of {100 * max_drop:.10g}"
    meaning = {
        Verdict.PASS: f"at least {low} points, which is within {allowed}",
        Verdict.FAIL: f"at most {high} points, which is beyond {allowed}",
        Verdict.UNDECIDED: f"at least {low} and at most {high} points: {allowed} lies between",
    }[verdict_on(stop.low, stop.high, -max_drop)]
    told = f"With {exact_percent(level)} confidence, certified accuracy changes by {meaning}."
    unknown = _unknown(stop.seen)
    if unknown and stop.verdict is Verdict.UNDECIDED:
        unknown += " Submit both sweeps with this radius, certificate and alpha."
    sentences = [
        f"Against the baseline at {curve.norm} radius {radius_name(radius)}: {gained:,} gained and "
        f"{lost:,} lost their certificate, of {_examples(curve, used)}.",
        _unless_in_doubt(told, stop, -max_drop),
        unknown,
        waiting or _narrowing(stop),
    ]
    return Finding(stop.verdict, _joined(sentences), used, stop.low, stop.high, None, gained, lost)


def _examples(curve: Curve, used: int) -> str:
    every = counted(curve.cell.examples, "example")
    return every if used == curve.cell.examples else f"a random {used:,} of the {every}"


def _unless_in_doubt(meaning: str, stop: Stop, goal: float) -> str:
    if stop.verdict is verdict_on(stop.low, stop.high, goal):
        return meaning
    return "Those with no result could have given the opposite verdict at an earlier look."


def _unknown(seen: Scores) -> str:
    unknown = int(np.sum(seen.least != seen.most))
    return f"INCOMPLETE: those with no result ({unknown:,}) count against each verdict." * (
        unknown > 0
    )


def _waiting(stop: Stop, remedy: str) -> str:
    if not len(stop.awaited):
        return ""
    return f"INCOMPLETE: the next look waits for {counted(len(stop.awaited), 'example')}: {remedy}."


def _narrowing(stop: Stop) -> str:
    is_known = stop.seen is not None and np.array_equal(stop.seen.least, stop.seen.most)
    return "More examples would narrow the range." * (
        is_known and stop.verdict is Verdict.UNDECIDED
    )


def _joined(sentences: list[str]) -> str:
    return " ".join(filter(None, sentences))
