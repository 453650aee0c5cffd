"""`raycert submit`."""

import sys

import click

from raycert.api import pool_opener
from raycert.cli.show import show_results
from raycert.driver import submit as driver
from raycert.sweep.reader import read_sweep


@click.command()
@click.argument("sweep")
@click.option("--inline", is_flag=True, help="Run in this process, without Ray.")
@click.option("--address", help="'auto' drives the cluster that this node belongs to.")
def submit(sweep: str, inline: bool, address: str | None) -> None:
    """Run SWEEP. The same command again resumes or extends it."""
    run_here(sweep, inline, address)


def run_here(sweep: str, inline: bool, address: str | None) -> None:
    open_pool = pool_opener(inline, address)
    results = driver.submit(read_sweep(sweep), open_pool)
    show_results(results)
    if not results.complete:
        sys.exit(1)
