"""`raycert submit`."""

import shlex
import sys
from contextlib import redirect_stdout

import click

from raycert.analysis.results import Results
from raycert.api import follow, head_at, pool_opener, start_job, submit_here
from raycert.cli.show import show_results
from raycert.cli.sweep_options import output_option, refusing, set_option, sweeps_among
from raycert.cluster.head import Head
from raycert.cluster.job import concluding
from raycert.cluster.upload import read_uploaded_sweep
from raycert.driver import submit as driver
from raycert.errors import InputError
from raycert.report.wording import printable
from raycert.sweep.settings import SweepFile


class _SubmitCommand(click.Command):
    """A command line that click rejects is a refused submit too."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, list(args))  # a copy, since click empties the list
        except click.UsageError:
            with refusing(sweeps_among(args, self)):
                raise


@click.command(cls=_SubmitCommand)
@click.argument("file", metavar="SWEEP")
@set_option
@output_option
@click.option("--inline", is_flag=True, help="Run in this process, without Ray.")
@click.option(
    "--address",
    metavar="URL|auto",
    help="http://HEAD:8265 runs it as a Ray job; 'auto' drives the cluster of this node.",
)
@click.option("--detach", is_flag=True, help="Start the Ray job and return at once.")
@click.option("--as-job", is_flag=True, hidden=True)  # what `cluster.entrypoint` runs
def submit(
    file: str,
    settings: tuple[str, ...],
    output: str | None,
    inline: bool,
    address: str | None,
    detach: bool,
    as_job: bool,
) -> None:
    """Run SWEEP. The same command again resumes or extends it."""
    if as_job:
        _run_as_job()
        return
    sweep = SweepFile(file, settings, output)
    with refusing([sweep]):
        head = head_at(inline, address)
        if detach and not head:
            raise InputError(
                "--detach leaves a Ray job running: use it with --address http://HEAD:8265"
            )
    if head:
        _run_there(sweep, head, detach)
        return
    with redirect_stdout(sys.stderr):  # Ray prints its warnings, and a model may print too
        results = submit_here(sweep, inline, address)
    conclude(results)


def _run_there(sweep: SweepFile, head: Head, detach: bool) -> None:
    job = start_job(sweep, head)
    if detach:
        click.echo(job.directions)
        click.echo(f"Progress:  raycert status {shlex.quote(printable(job.sweep.output))}")
        return
    ending = follow(job)
    for line in ending.results.splitlines():
        click.echo(printable(line))
    sys.exit(ending.exit_code)


def _run_as_job() -> None:
    with concluding():
        results = driver.submit(read_uploaded_sweep(), pool_opener(False, "auto"))
    conclude(results)


def conclude(results: Results) -> None:
    show_results(results)
    if not results.complete:
        sys.exit(1)
