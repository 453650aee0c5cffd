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
_NOTHING_TO_LOSE = "Any model would pass on examples of which the baseline certifies none."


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
    (entry,) = curve.entries([gate.radius])
    of_all = entry.certified if curve.is_settled_at(gate.radius) else None
    if of_all is not None and used < curve.cell.examples:
        share = Fraction(of_all, curve.cell.examples)
        count = f"{of_all:,} ({percent(share, decimals)}%)"
        sentences += [
            f"Of all {curve.cell.examples:,}, {count} are certified.",
            _contradiction(stop.verdict, float(share), gate.min_accuracy),
        ]
    if stop.verdict is not Verdict.PASS:
        sentences.append(why_hopeless(curve, entry) or waiting or _narrowing(stop))
    return Finding(stop.verdict, _joined(sentences), used, stop.low, stop.high, certified, of_all)


def of_change(
    curve: Curve, radius: float, max_drop: float, level: float, stop: Stop, new: Scores, old: Scores
) -> Finding:
    """`new` and `old` say which of all the examples each side certifies."""
    lacks_baseline = old.is_awaited[stop.awaited].any()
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
    now, before = (int(side.least[stop.rows].sum()) for side in (new, old))
    told = _unless_in_doubt(told, stop, -max_drop) if before else _NOTHING_TO_LOSE
    unknown = _unknown(stop.seen)
    if unknown and stop.verdict is Verdict.UNDECIDED:
        unknown += " Submit both sweeps with this radius, certificate and alpha."
    sentences = [
        f"Against the baseline at {curve.norm} radius {radius_name(radius)}: {gained:,} gained and "
        f"{lost:,} lost their certificate, of {_examples(curve, used)}.",
        f"The model certifies {now:,} of them, and the baseline {before:,}.",
        told,
        unknown,
        waiting or _narrowing(stop),
    ]
    all_now, all_before = _count_if_known(new), _count_if_known(old)
    if all_now is not None and all_before is not None and used < curve.cell.examples:
        sentences += [
            f"Of all {curve.cell.examples:,}, the model certifies {all_now:,}, and the baseline "
            f"{all_before:,}.",
            _contradiction(stop.verdict, (all_now - all_before) / curve.cell.examples, -max_drop),
        ]
    counts = now, all_now, gained, lost, before, all_before
    return Finding(stop.verdict, _joined(sentences), used, stop.low, stop.high, *counts)


def _count_if_known(scores: Scores) -> int | None:
    return int(scores.least.sum()) if np.array_equal(scores.least, scores.most) else None


def _contradiction(verdict: Verdict, of_all: float, goal: float) -> str:
    if verdict in (Verdict.UNDECIDED, verdict_on(of_all, of_all, goal)):
        return ""
    return "WARNING: that contradicts this verdict, whose sample was an unlikely one."


def _examples(curve: Curve, used: int) -> str:
    every = counted(curve.cell.examples, "example")
    return every if used == curve.cell.examples else f"a random {used:,} of the {every}"


def _unless_in_doubt(meaning: str, stop: Stop, goal: float) -> str:
    if stop.verdict is verdict_on(stop.low, stop.high, goal):
        return meaning
    return "Those with no result could have given the opposite verdict at an earlier look."


def _unknown(seen: Scores) -> str:
    unknown = int(np.sum(seen.least != seen.most))
    if not unknown:
        return ""
    return f"INCOMPLETE: those with no result ({unknown:,}) count against each verdict."


def _waiting(stop: Stop, remedy: str) -> str:
    if not len(stop.awaited):
        return ""
    return f"INCOMPLETE: the next look waits for {counted(len(stop.awaited), 'example')}: {remedy}."


def _narrowing(stop: Stop) -> str:
    is_known = stop.seen is not None and np.array_equal(stop.seen.least, stop.seen.most)
    if not is_known or stop.verdict is not Verdict.UNDECIDED:
        return ""
    return "More examples would narrow the range."


def _joined(sentences: list[str]) -> str:
    return " ".join(filter(None, sentences))
