"""`raycert check`: the sign-off gate."""

import json
from typing import Any

import click

from raycert import locations
from raycert.analysis.results import read_results
from raycert.analysis.versions import VersionName
from raycert.cli.options import bound_options, cell_options, number, selection_of, share
from raycert.cli.sweep_options import output_option, refusing, set_option, sweeps_among
from raycert.cli.verdict import VerdictCommand
from raycert.errors import InputError
from raycert.gate import Baseline, Check, Verdict, as_markdown, as_text, sign_off
from raycert.report.questions import QuestionFlags
from raycert.sweep.fields import expanded
from raycert.sweep.settings import SweepFile

SWEEP_SUFFIXES = (".yaml", ".yml")
LARGEST_BARE_DROP = 0.2


def _drop(typed: str) -> float:
    """Verdicts speak in points, so a bare 1 or 0.5 may be meant as so many points."""
    value = share(typed)
    is_from_job = click.get_current_context().params.get("as_job")  # whose flags are not typed
    if value > LARGEST_BARE_DROP and not (typed.endswith("%") or is_from_job):
        raise click.BadParameter(
            f"{typed} would allow a drop of {100 * value:.10g} points: write it with a percent "
            f"sign, such as {value:.10g}%"
        )
    if value == 1:
        raise click.BadParameter("any model is within a drop of 100%: give less, such as 2%")
    return value


class _Check(VerdictCommand):
    """A gate answers one question."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return self._parsed(ctx, list(args))  # a copy, since click empties the list
        except (click.UsageError, InputError):
            with refusing(sweeps_among(args, self)):
                raise

    def _parsed(self, ctx: click.Context, args: list[str]) -> list[str]:
        # click would keep the last value, and pass a run on one of the two questions asked.
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for flag in self.params:
            if given.count(flag) > 1 and not flag.multiple:
                raise InputError(f"{flag.opts[0]} is given twice: run one check for each question")
        return super().parse_args(ctx, args)


@click.command(cls=_Check)
@click.argument("target", metavar="RUN|SWEEP")
@click.option("--norm", required=True, metavar="N", help="l1, l2, linf or l<q>.")
@click.option("--radius", required=True, type=number, metavar="R", help="Such as 0.5 or 2/255.")
@click.option("--min-accuracy", type=share, metavar="A", help="Such as 0.4 or 40%.")
@click.option(
    "--baseline", metavar="RUN", help="A run, RUN@previous or RUN@CELL_ID to compare with."
)
@click.option("--max-drop", type=_drop, metavar="D", help="From the baseline, such as 2% or 0.02.")
@click.option("--confidence", default="0.95", type=share, metavar="C", show_default=True)
@bound_options
@cell_options
@set_option
@output_option
@click.option("--inline", is_flag=True, help="Sample SWEEP in this process, without Ray.")
@click.option(
    "--address",
    metavar="URL|auto",
    help="http://HEAD:8265 samples SWEEP as a Ray job; 'auto' drives the cluster of this node.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object, for scripts.")
@click.option("--markdown", is_flag=True, help="Print Markdown, for a CI summary.")
@click.option("--as-job", is_flag=True, hidden=True, is_eager=True)  # see `cluster.entrypoint`
def check(
    target: str,
    settings: tuple[str, ...],
    output: str | None,
    inline: bool,
    address: str | None,
    as_json: bool,
    markdown: bool,
    as_job: bool,
    **flags: Any,
) -> int:
    """Pass (0), fail (1) or stay undecided (3) on a minimum certified accuracy, or on its drop.

    A RUN is judged as it is. A SWEEP file is sampled until there is a verdict, in a random order.
    Every cell must pass under each of its certificates, unless flags narrow them down.
    """
    is_sweep, sweep = _is_sweep(target), SweepFile(target, settings, output)
    with refusing([sweep] if is_sweep else []):
        if as_json and markdown:
            raise InputError("--json and --markdown each take all of stdout: give one of them")
        asked = _check_of(flags)
    if as_job or is_sweep:
        from raycert.cli import check_sweep  # which a run's check does without

        if as_job:
            check_sweep.run_as_job(asked)
            return 0
        signed = check_sweep.sampled_and_signed(sweep, asked, inline, address)
    elif inline or address:
        raise InputError(f"--inline and --address sample a sweep file, and {target} is none")
    elif settings or output is not None:
        raise InputError(f"--set and --output change a sweep file, and {target} is none")
    else:
        signed = sign_off(read_results(target), asked)
    if as_json:
        click.echo(json.dumps(signed, indent=2))
    else:
        click.echo(as_markdown(signed) if markdown else as_text(signed))
    return Verdict[signed["verdict"]].value


def _check_of(flags: dict[str, Any]) -> Check:
    if not 0.5 <= flags["confidence"] < 1:
        raise InputError("--confidence must be at least 0.5 and under 1: 0.95 is usual")
    if (flags["baseline"] is None) != (flags["max_drop"] is None):
        raise InputError("--baseline and --max-drop go together: give both")
    if flags["min_accuracy"] is None and flags["baseline"] is None:
        raise InputError("nothing is asked: give --min-accuracy, or --baseline and --max-drop")
    radius, baseline = flags["radius"], None
    if flags["baseline"] is not None:
        baseline = Baseline(VersionName.of(flags["baseline"]), flags["max_drop"])
    questions = QuestionFlags(
        flags["alpha"],
        flags["certificate"],
        (flags["norm"],),
        (repr(radius),),
        flags["within_bounds"],
    )
    selection = selection_of(flags)
    return Check(questions, selection, radius, flags["confidence"], flags["min_accuracy"], baseline)


def _is_sweep(target: str) -> bool:
    """A run is a folder or a URI."""
    path = expanded(target)
    if locations.is_uri(target) or path.is_dir():
        return False
    return path.exists() or path.suffix in SWEEP_SUFFIXES
