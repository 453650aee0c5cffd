"""One verdict for the chosen cells of a run, and the lines that explain it."""

from dataclasses import replace

from raycert.analysis.derive import CellResults
from raycert.errors import InputError
from raycert.gate import grounds
from raycert.gate.rule import Finding, Gate, Verdict, allowance
from raycert.report import notes
from raycert.report.questions import QuestionFlags
from raycert.report.report import Report
from raycert.report.wording import some
from raycert.sweep.certify import BEST


def sign_off(report: Report, gate: Gate) -> tuple[Verdict, list[str]]:
    """`report` is of one run, asked about the gate's radius in one norm."""
    (results,) = report.runs
    _refuse_logs_in_other_norms(report)
    findings = _findings(report, gate)
    lines = [
        f"{verdict.name}: {curve.cell.title}, {curve.labels['certificate']}. {why} "
        + grounds.grounds(results, curve.cell)
        for curve, (verdict, why) in zip(report.curves, findings, strict=True)
    ]
    lines += [*notes.pending(report), *notes.failures(report), *notes.warnings(report)]
    lines += [*grounds.changes_since(results), *notes.threats(report)]
    lines += dict.fromkeys(map(allowance, report.curves))

    verdicts = [finding.verdict for finding in findings]
    worst = next(verdict for verdict in Verdict if verdict in verdicts)
    if worst is not Verdict.PASS and _passes_with_best(report, gate):
        lines.append(
            "A weaker certificate holds this back, not the model: it passes with --certificate "
            "best, which takes each input's largest radius and is just as sound."
        )
    if len(verdicts) > 1:
        lines.append(
            f"{worst.name} overall: {verdicts.count(Verdict.PASS)} of {len(verdicts)} passed, and "
            "all must. --model, --measure, --scale and --certificate choose what to sign off."
        )
    return worst, lines


def _findings(report: Report, gate: Gate) -> list[Finding]:
    shared = replace(gate, checks=len(report.curves))
    findings = []
    for curve in report.curves:
        obstacle = grounds.obstacle(report.runs[0], curve.cell)
        findings.append(Finding(Verdict.UNDECIDED, obstacle) if obstacle else shared.judge(curve))
    return findings


def _passes_with_best(report: Report, gate: Gate) -> bool:
    if not all(isinstance(found, CellResults) for _, found in report.sources):
        return False
    best = Report(QuestionFlags(certificate=(BEST,)).put_to(report.runs), report.selection)
    return all(finding.verdict is Verdict.PASS for finding in _findings(best, gate))


def _refuse_logs_in_other_norms(report: Report) -> None:
    judged = {curve.cell.cell_id for curve in report.curves}
    skipped = [s.cell.title for _, s in report.sources if s.cell.cell_id not in judged]
    if skipped:
        norm = report.curves[0].norm
        raise InputError(f"{some(skipped)} has no {norm} radii: choose other logs with --model")
