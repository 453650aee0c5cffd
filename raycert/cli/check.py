"""`raycert check`: the sign-off gate."""

from typing import Any

import click

from raycert.analysis.results import read_results
from raycert.cli.options import bound_options, cell_options, number, selection_of, share
from raycert.cli.verdict import VerdictCommand
from raycert.errors import InputError
from raycert.gate import Gate, sign_off
from raycert.report.questions import QuestionFlags
from raycert.report.report import Report
from raycert.report.wording import printable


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
    questions = QuestionFlags(
        flags["alpha"], flags["certificate"], (norm,), (repr(radius),), flags["within_bounds"]
    )
    report = Report(questions.put_to([read_results(run)]), selection_of(flags))
    verdict, lines = sign_off(report, Gate(radius, min_accuracy, confidence))
    for line in lines:
        click.echo(printable(line))  # one line each, for whoever searches a CI log
    return verdict.value
