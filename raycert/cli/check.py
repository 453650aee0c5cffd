"""`raycert check`: the sign-off gate."""

from typing import Any

import click

from raycert.analysis.results import read_results
from raycert.cli.options import bound_options, cell_options, number, selection_of, share
from raycert.cli.verdict import VerdictCommand
from raycert.errors import InputError
from raycert.report import notes
from raycert.report.gate import Gate, Verdict, allowance
from raycert.report.questions import Questions
from raycert.report.report import Report
from raycert.report.wording import cell_name, printable, some


class _Check(VerdictCommand):
    """A gate answers one question."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # click would keep the last value, and pass a run on one of the two questions asked.
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for flag in self.params:
            if given.count(flag) > 1 and not flag.multiple:
                raise InputError(f"{flag.opts[0]} is given twice: run one check for each question")
        return super().parse_args(ctx, args)


@click.command(cls=_Check)
@click.argument("run")
@click.option("--norm", required=True, metavar="N", help="l1, l2, linf or l<q>.")
@click.option("--radius", required=True, type=number, metavar="R", help="Such as 0.5 or 2/255.")
@click.option("--min-accuracy", required=True, type=share, metavar="A", help="Such as 0.4 or 40%.")
@click.option("--confidence", default="0.95", type=share, metavar="C", show_default=True)
@bound_options
@cell_options
def check(
    run: str, norm: str, radius: float, min_accuracy: float, confidence: float, **flags: Any
) -> int:
    """Pass (0), fail (1) or stay undecided (3) on a minimum certified accuracy.

    Every cell of RUN must pass under each of its certificates, unless flags narrow them down.
    """
    if not 0.5 <= confidence < 1:
        raise InputError("--confidence must be at least 0.5 and under 1: 0.95 is usual")
    questions = Questions(flags["alpha"], flags["certificate"], (norm,), (repr(radius),))
    report = Report(questions.put_to([read_results(run)]), selection_of(flags))
    judged = {curve.cell.cell_id for curve in report.curves}
    if skipped := [cell_name(s.cell) for _, s in report.sources if s.cell.cell_id not in judged]:
        raise InputError(f"{some(skipped)} has no {norm} radii: choose other logs with --model")
    refused = {row["cell_id"] for row in report.failures if row["example"] is None}
    gate = Gate(radius, min_accuracy, confidence, checks=len(report.curves))
    verdicts = []
    for curve in report.curves:
        verdict, why = gate.judge(curve)
        if curve.cell.cell_id in refused:  # its earlier votes may be void too
            verdict, why = Verdict.UNDECIDED, "The latest submit failed on this whole cell."
        verdicts.append(verdict)
        _say(f"{verdict.name}: {cell_name(curve.cell)}, {curve.certificate}. {why}")
    covered = dict.fromkeys(map(allowance, report.curves))
    for note in (*notes.failures(report), *notes.warnings(report), *covered):
        _say(note)
    worst = next(verdict for verdict in Verdict if verdict in verdicts)
    if len(verdicts) > 1:
        _say(
            f"{worst.name} overall: {verdicts.count(Verdict.PASS)} of {len(verdicts)} passed, and "
            "all must. --model, --measure, --scale and --certificate choose what to sign off."
        )
    return worst.value


def _say(text: str) -> None:
    click.echo(printable(text))  # one line each, for whoever searches a CI log
