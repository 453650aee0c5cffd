"""A pass on a local Ray and inline, beside one busy process a core.

`python -m tests.benchmarks.crowded`. One worker with one thread samples the same unit, in turns.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack

from raycert.cluster.connect import on_local_ray
from raycert.driver.planning import make_plan
from raycert.driver.workers import inline
from raycert.sweep.reader import read_sweep
from raycert.sweep.sweep import Resources
from raycert.work import Piece, Sampled, Unit
from tests.projects import Project

ROUNDS, DRAWS = 15, 20 * 1024
MODEL = """
from torch import nn

def build(w):
    return nn.Sequential(nn.Linear(4, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.Linear(1024, 2))
"""


def seconds_for(unit, pool):
    began, waiting = time.monotonic(), [unit]
    while not (outcomes := pool.step(lambda _: waiting.pop() if waiting else None)):
        pass
    assert isinstance(outcomes[0].result, Sampled), outcomes
    return time.monotonic() - began


def main():
    resources = Resources(workers=1, cpus_per_worker=1, gpus_per_worker=0, batch_size=256)
    with ExitStack() as stack:
        project = Project(stack.enter_context(tempfile.TemporaryDirectory()), model=MODEL)
        sweep = read_sweep(project.change(sampling={"n": DRAWS}).file)
        unit = Unit(make_plan(sweep, download=False).cells[0], (Piece(0, 1, 0, DRAWS),), 0)
        pools = [stack.enter_context(start(resources, print)) for start in (inline, on_local_ray)]
        for pool in pools:
            seconds_for(unit, pool)  # starts the worker, and loads the model
        for _ in os.sched_getaffinity(0):
            busy = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(busy.kill)
        rounds = [[seconds_for(unit, pool) for pool in pools] for _ in range(ROUNDS)]
    here, on_ray = (sum(times) / (ROUNDS * DRAWS) for times in zip(*rounds, strict=True))
    ratios = [ray / inline for inline, ray in rounds]
    print(
        f"A pass takes {here * 1e6:.0f} us inline and {on_ray * 1e6:.0f} us on Ray: "
        f"{on_ray / here:.2f}x. The {ROUNDS} rounds range from {min(ratios):.2f}x to "
        f"{max(ratios):.2f}x, with a median of {statistics.median(ratios):.2f}x."
    )


if __name__ == "__main__":
    main()
