"""Submitting a sweep from Python."""

import os

from raycert.analysis.run import Run
from raycert.cluster.connect import on_local_ray, on_this_cluster
from raycert.driver import submit as driver
from raycert.driver import workers
from raycert.errors import InputError
from raycert.sweep.reader import read_sweep
from raycert.sweep.sweep import Sweep


def submit(
    sweep: Sweep | str | os.PathLike[str], *, inline: bool = False, address: str | None = None
) -> Run:
    """Sample the votes that the sweep's output lacks, and return the run.

    It runs on a private local Ray; in this process with `inline`; or on the cluster that this
    node belongs to with `address="auto"`. Examples and cells that fail do not raise, unless every
    cell does: see `Run.complete` and `Run.failures`.
    """
    open_pool = pool_opener(inline, address)
    return Run(driver.submit(sweep if isinstance(sweep, Sweep) else read_sweep(sweep), open_pool))


def pool_opener(inline: bool, address: str | None) -> workers.OpenPool:
    if inline and address:
        raise InputError("'inline' runs in this process, so it takes no address: give one of them")
    if address not in (None, "auto"):
        raise InputError(f"the address can only be 'auto' here, not '{address}'")
    return workers.inline if inline else on_this_cluster if address else on_local_ray
