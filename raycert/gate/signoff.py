"""One verdict for the chosen cells of a run, and what explains it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from raycert.analysis.curves import Curve
from raycert.analysis.results import Results
from raycert.analysis.versions import may_be_one_model
from raycert.errors import InputError
from raycert.gate import findings, grounds
from raycert.gate.question import (
    Check,
    Inquiry,
    failed_examples,
    refuse_empty_baseline,
    single_questions,
)
from raycert.gate.rule import Finding, Gate, Verdict, allowance
from raycert.gate.scores import Scorer
from raycert.report import notes
from raycert.report.report import Report
from raycert.report.wording import some
from raycert.store.manifest import CellRecord
from raycert.sweep.certify import BEST

MIN_ACCURACY, MAX_DROP = "min_accuracy", "max_drop"


class _Judged(NamedTuple):
    curve: Curve
    condition: str
    finding: Finding


def sign_off(run: Results, check: Check) -> dict[str, Any]:
    """What `raycert check --json` prints. Its keys are public."""
    inquiry = check.put_to(run)
    report = inquiry.report
    _refuse_logs_in_other_norms(report)
    judged = list(_judged(inquiry))
    remarks = [*notes.pending(report), *notes.failures(report), *notes.warnings(report)]
    remarks += [*grounds.changes_since(run), *notes.threats(report), *_same_models(inquiry)]
    if check.min_accuracy is not None:
        remarks += dict.fromkeys(map(allowance, report.curves))

    verdicts = [each.finding.verdict for each in judged]
    worst = next(verdict for verdict in Verdict if verdict in verdicts)
    if worst is not Verdict.PASS and _passes_with_best(run, check):
        remarks.append(
            "A weaker certificate holds this back, not the model: it passes with --certificate "
            "best, which takes each input's largest radius and is just as sound."
        )
    if len(verdicts) > 1:
        remarks.append(
            f"{worst.name} overall: {verdicts.count(Verdict.PASS)} of {len(verdicts)} passed, and "
            "all must. --model, --measure, --scale and --certificate choose what to sign off."
        )
    return {
        "verdict": worst.name,
        "run": run.store.location,
        "submitted": run.manifest.submitted,
        "radius": check.radius,
        "confidence": check.confidence,
        MIN_ACCURACY: check.min_accuracy,
        "baseline": check.baseline and str(check.baseline.name),
        MAX_DROP: check.baseline and check.baseline.max_drop,
        "findings": [_entry(inquiry, *each) for each in judged],
        "notes": remarks,
    }


def _entry(inquiry: Inquiry, curve: Curve, condition: str, finding: Finding) -> dict[str, Any]:
    cell, figures = curve.cell, finding._asdict()
    rests_on = grounds.grounds(inquiry.run, cell)
    if condition == MAX_DROP:
        rests_on += " " + grounds.of_baseline(inquiry.partners[cell.cell_id])
    return {
        "verdict": figures.pop("verdict").name,
        "condition": condition,
        "title": f"{cell.title}, {curve.labels['certificate']}",
        **curve.names,
        "weights_sha256": cell.weights_sha256 if isinstance(cell, CellRecord) else None,
        "examples": cell.examples,
        **figures,
        "grounds": rests_on,
    }


def _judged(inquiry: Inquiry) -> Iterator[_Judged]:
    check, run = inquiry.check, inquiry.run
    scorers: list[Scorer | None] = [
        Scorer(found, asked, failed_examples(run, found.cell))
        for found in inquiry.cells
        for asked in single_questions(found)
    ]
    curves = inquiry.report.curves
    for curve, scorer in zip(curves, scorers or [None] * len(curves), strict=True):
        if check.min_accuracy is not None:
            gate = Gate(check.radius, check.min_accuracy, check.confidence, inquiry.checks)
            yield _Judged(curve, MIN_ACCURACY, _of_accuracy(inquiry, curve, scorer, gate))
        if inquiry.partners and scorer:
            yield _Judged(curve, MAX_DROP, _of_change(inquiry, curve, scorer))


def _of_accuracy(inquiry: Inquiry, curve: Curve, scorer: Scorer | None, gate: Gate) -> Finding:
    if obstacle := grounds.obstacle(inquiry.run, curve.cell):
        return Finding(Verdict.UNDECIDED, obstacle)
    if scorer and inquiry.stops_early(scorer.found.cell, curve.norm):
        return findings.of_accuracy(curve, gate, inquiry.accuracy(scorer))
    return gate.judge(curve)


def _of_change(inquiry: Inquiry, curve: Curve, scorer: Scorer) -> Finding:
    check, old = inquiry.check, inquiry.partners[curve.cell.cell_id]
    assert check.baseline is not None
    if obstacle := grounds.obstacle(inquiry.run, curve.cell):
        return Finding(Verdict.UNDECIDED, obstacle)
    if obstacle := grounds.obstacle(old.run, old.cell):
        return Finding(Verdict.UNDECIDED, f"Of the baseline: {obstacle}")
    baseline = inquiry.baseline_scorer(scorer)
    refuse_empty_baseline(baseline)
    stop = inquiry.change(scorer)
    asked, sides = (check.radius, check.baseline.max_drop, check.confidence), (scorer, baseline)
    return findings.of_change(curve, *asked, stop, *(side.of_all for side in sides))


def _same_models(inquiry: Inquiry) -> Iterator[str]:
    same = [
        found.cell.title
        for found in inquiry.cells
        if inquiry.partners
        and may_be_one_model(inquiry.partners[found.cell.cell_id].cell, found.cell)
    ]
    if same:
        yield f"SAME WEIGHTS: {some(same)} may be the baseline's own model, and no new one."


def _passes_with_best(run: Results, check: Check) -> bool:
    if run.manifest.logs:
        return False
    best = replace(check, flags=replace(check.flags, certificate=(BEST,))).put_to(run)
    with suppress(InputError):  # the baseline may certify nothing by the sweep's theorems
        return all(each.finding.verdict is Verdict.PASS for each in _judged(best))
    return False


def _refuse_logs_in_other_norms(report: Report) -> None:
    judged = {curve.cell.cell_id for curve in report.curves}
    skipped = [s.cell.title for _, s in report.sources if s.cell.cell_id not in judged]
    if skipped:
        norm = report.curves[0].norm
        raise InputError(f"{some(skipped)} has no {norm} radii: choose other logs with --model")
