"""The flags that change a sweep file, for job arrays and CI."""

import click

from raycert.errors import InputError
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
