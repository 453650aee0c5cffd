"""`raycert verify`."""

from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING

import click

from raycert.analysis.results import read_results
from raycert.cli.sweep_options import moved_sweep, moved_sweep_option, set_option
from raycert.cli.verdict import NO_VERDICT, VerdictCommand
from raycert.driver.rebuilding import sweep_of
from raycert.errors import InputError
from raycert.gate import changes_since
from raycert.report.wording import counted, percent, printable
from raycert.sampling.agreement import FALSE_ALARM

if TYPE_CHECKING:
    from raycert.verify import Verification

AGREES, DISAGREES = 0, 1
DEFAULT_STAGES = 20
MOST_SHOWN = 10


@click.command(cls=VerdictCommand)
@click.argument("run")
@click.option(
    "--stages",
    type=click.IntRange(1),
    metavar="N",
    help=f"How many stages of each cell to replay, chosen at random.  [default: {DEFAULT_STAGES}]",
)
@click.option("--all", "every_stage", is_flag=True, help="Replay every stage.")
@click.option("--seed", type=click.IntRange(0), metavar="S", help="Make the choice repeatable.")
@moved_sweep_option
@set_option
def verify(
    run: str,
    stages: int | None,
    every_stage: bool,
    seed: int | None,
    file: str | None,
    settings: tuple[str, ...],
) -> int:
    """Replay votes of RUN, and derive its certificates again.

    Exits with 0 if they agree with what is stored, 1 if they do not, and 2 if it cannot tell. It
    uses this machine, and a GPU if there is one.

    Unlike the commands that only read a run, this one EXECUTES THE CODE that the run's sweep names
    for its models and data. Verify only runs that you trust, or give your own --sweep.
    """
    if every_stage and stages:
        raise InputError("--all replays every stage: leave out --stages")
    results = read_results(run)
    sweep = sweep_of(results, moved_sweep(file, settings))

    from raycert.verify import verify as verify_run  # imports torch

    found = verify_run(results, sweep, None if every_stage else stages or DEFAULT_STAGES, seed)
    for line in (line for cell in found for line in _cell_lines(cell)):
        click.echo(printable(line))
    click.echo(_coverage(found))
    for warning in () if file else changes_since(results):
        click.echo(printable(warning))
    if any(cell.disagreements for cell in found):
        return DISAGREES
    return NO_VERDICT if any(cell.obstacle for cell in found) else AGREES


def _cell_lines(found: "Verification") -> Iterator[str]:
    name = found.results.cell.title
    for disagreement in found.disagreements[:MOST_SHOWN]:
        yield f"DISAGREES: {name}: {disagreement}."
    if (rest := len(found.disagreements) - MOST_SHOWN) > 0:
        yield f"DISAGREES: {name}: and {rest:,} more."
    if found.obstacle:
        yield f"CANNOT TELL: {name}: {found.obstacle}."
    elif found.covered and not found.disagreements:
        stages = counted(len(found.results.votes), "stage")
        yield f"AGREES: {name}: {found.covered.stages:,} of {stages}, and every certificate."


def _coverage(found: list["Verification"]) -> str:
    covered = [cell.covered for cell in found if cell.covered]
    stored = sum(cell.stored_draws for cell in found)
    same_noise = sum(each.same_noise for each in covered)
    fresh_noise = sum(each.fresh_noise for each in covered)

    def share(votes: int) -> str:
        return (
            f"{votes:,} of {counted(stored, 'vote')} ({percent(Fraction(votes, stored or 1), 2)}%)"
        )

    told = f"Replayed under their own noise: {share(same_noise)}."
    if fresh_noise:
        told += (
            f" Tested against fresh draws, since another device drew their noise: "
            f"{share(fresh_noise)}. That test shows only changes of a share that are several times "
            f"its standard error, and fails a sound run with probability at most {FALSE_ALARM:g}."
        )
    return told
