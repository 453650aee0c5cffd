"""The flags that change a sweep file, for job arrays and CI."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager

import click

from raycert.driver.refusals import recording_refusal
from raycert.errors import InputError
from raycert.report.wording import printable
from raycert.sweep.fields import expanded
from raycert.sweep.settings import SweepFile

set_option = click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change the sweep as if in its file, as in sampling.n=1000 (repeatable).",
)
output_option = click.option(
    "--output", metavar="RUN", help="The run's folder or URI, in place of the sweep's."
)
moved_sweep_option = click.option(
    "--sweep", "file", metavar="FILE", help="The run's sweep, if its files have moved."
)


def moved_sweep(file: str | None, settings: tuple[str, ...]) -> SweepFile | None:
    if file:
        return SweepFile(file, settings)
    if settings:
        raise InputError("--set changes a sweep file: give that as --sweep FILE")
    return None


def sweeps_among(args: list[str], command: click.Command) -> list[SweepFile]:
    """For a command line that was rejected. Which file is the sweep is not known, so all are."""
    lenient = click.Context(command, resilient_parsing=True, ignore_unknown_options=True)
    flags, _, _ = command.make_parser(lenient).parse_args(list(args))
    settings, output = tuple(flags.get("settings", ())), flags.get("output")
    files = (arg for arg in dict.fromkeys(args) if os.path.isfile(expanded(arg)))  # noqa: PTH113
    return [SweepFile(file, settings, output) for file in files]


@contextmanager
def refusing(sweeps: Iterable[SweepFile]) -> Iterator[None]:
    """An error is a refused submit of these sweeps, after which their runs must not pass."""
    with ExitStack() as refusals:
        for sweep in sweeps:
            refusals.enter_context(recording_refusal(sweep, _tell))
        yield


def _tell(line: str) -> None:
    click.echo(printable(line), err=True)
