"""What a turn of the driver's loop costs with 1,000 actors: `python -m tests.benchmarks.pool`.

One actor works, and the others wait for a node. Each has a call in flight, as busy ones would.
"""

import os
import tempfile
import time
from pathlib import Path

from raycert.cluster.connect import on_this_cluster
from raycert.driver.planning import make_plan
from raycert.sweep.reader import read_sweep
from raycert.sweep.sweep import Resources
from raycert.work import Piece, Sampled, Unit
from tests.cluster import rig

JOBS = 300


def measure(unit, actors):
    with on_this_cluster(Resources(workers=actors, batch_size=32), lambda _: None) as pool:
        longest, answered = 0.0, False
        while not answered or len(pool._slots) < actors:
            began = time.monotonic()
            answered |= bool(pool.step(lambda _: unit))
            longest = max(longest, time.monotonic() - began)
        outcomes, steps, began = [], 0, time.thread_time()
        while len(outcomes) < JOBS:
            outcomes += pool.step(lambda _: unit)
            steps += 1
        cost = (time.thread_time() - began) / steps
        assert all(isinstance(outcome.result, Sampled) for outcome in outcomes)
        began = time.monotonic()
    closing = time.monotonic() - began
    print(
        f"{actors:>5,} actors: {cost * 1e3:.1f} ms of CPU a step; longest step while they were "
        f"asked for {longest:.2f} s; closing {closing:.1f} s"
    )


def main():
    with tempfile.TemporaryDirectory() as folder, rig.cluster() as cluster:
        cluster.keep(1)
        os.environ.update(cluster.env)
        rig.write_project(Path(folder))
        sweep = read_sweep(rig.write_sweep(Path(folder, "sweep.yaml"), "run"))
        unit = Unit(make_plan(sweep, download=False).cells[0], (Piece(0, 0, 0, 20),), 0)
        for actors in (1, 1000):
            measure(unit, actors)


if __name__ == "__main__":
    main()
