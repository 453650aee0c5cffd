"""`raycert train`."""

import sys
from contextlib import redirect_stdout

import click

from raycert.cli.sweep_options import output_option, set_option
from raycert.errors import InputError
from raycert.report.wording import printable
from raycert.sweep.reader import read_sweep
from raycert.sweep.settings import SweepFile


@click.command()
@click.argument("sweep")
@set_option
@output_option
@click.option(
    "--address", metavar="auto", help="Train as Ray tasks, one a GPU, on the cluster of this node."
)
def train(sweep: str, settings: tuple[str, ...], output: str | None, address: str | None) -> None:
    """Train the checkpoints that SWEEP names and that are missing.

    Each is trained under the noise of the cells that name it, on a GPU if there is one, and its
    path is printed. A file that exists is never replaced. The same command again resumes from the
    last whole epoch.
    """
    if address not in (None, "auto"):
        raise InputError(
            "training uploads nothing, and writes its files in place: run this on a node of the "
            "cluster with --address auto, in a folder that every node sees"
        )
    file = SweepFile(sweep, settings, output)
    wanted = read_sweep(file, may_be_absent=lambda key, _: key == "weights")
    from raycert.training import checkpoints, on_cluster  # import torch

    results = sys.stdout
    with redirect_stdout(sys.stderr):  # Ray prints its warnings, and a loss may print too
        for path in on_cluster.train(wanted) if address else checkpoints.train(wanted):
            click.echo(printable(str(path)), results)
