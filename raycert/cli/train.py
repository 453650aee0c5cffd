"""`raycert train`."""

import click

from raycert.report.wording import printable
from raycert.sweep.reader import read_sweep


@click.command()
@click.argument("sweep")
def train(sweep: str) -> None:
    """Train the checkpoints that SWEEP names and that are missing.

    Each is trained under the noise of the cells that name it, on a GPU if there is one, and its
    path is printed. A file that exists is never replaced. Start the command once for each GPU, and
    the processes share the checkpoints out.
    """
    wanted = read_sweep(sweep, may_be_absent=lambda key, _: key == "weights")
    from raycert.training import checkpoints  # imports torch

    for path in checkpoints.train(wanted):
        click.echo(printable(str(path)))
