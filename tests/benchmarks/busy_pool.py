"""What the pool costs with 1,000 calls in flight: `python -m tests.benchmarks.busy_pool`.

One real Ray actor stands in for all the workers, and answers each unit after about 4 s. So Ray's
calls and waits are real, but not its thousand connections.
"""

import asyncio
import random
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

from raycert.cluster.local import local_ray
from raycert.driver.planning import make_plan
from raycert.sweep.reader import read_sweep
from raycert.sweep.sweep import Resources
from raycert.work import Piece, Unit
from tests.cluster import rig

WORKERS, UNIT_SECONDS, SECONDS = 1000, 4, 20


class Workers:
    async def start(self, *_):
        return "node"

    async def run(self, unit):
        await asyncio.sleep(UNIT_SECONDS * random.uniform(0.5, 1.5))
        return "votes"


def run_for(seconds, pool, unit):
    answers, turns, end = 0, 0, time.monotonic() + seconds
    while time.monotonic() < end:
        answers += len(pool.step(lambda _: unit))
        turns += 1
    return answers, turns


def main():
    with tempfile.TemporaryDirectory() as folder, local_ray():
        import ray

        from raycert.cluster.pool import RayPool

        rig.write_project(Path(folder))
        sweep = read_sweep(rig.write_sweep(Path(folder, "sweep.yaml"), "run"))
        unit = Unit(make_plan(sweep, download=False).cells[0], (Piece(0, 0, 0, 20),), 0)
        actor = ray.remote(max_concurrency=2 * WORKERS)(Workers).remote()
        ray.get(actor.start.remote())
        pool = RayPool(Resources(workers=WORKERS), print, local=False)
        pool._remote = SimpleNamespace(options=lambda **_: SimpleNamespace(remote=lambda: actor))
        while len(pool._slots) < WORKERS:
            run_for(UNIT_SECONDS, pool, unit)
        run_for(UNIT_SECONDS, pool, unit)
        loop, whole = time.thread_time(), time.process_time()
        answers, turns = run_for(SECONDS, pool, unit)
        loop, whole = time.thread_time() - loop, time.process_time() - whole
    print(
        f"{answers / SECONDS:.0f} answers a second, of {WORKERS / UNIT_SECONDS:.0f} at best, in "
        f"{turns / SECONDS:.0f} turns. The loop takes {loop / SECONDS:.0%} of a core, and "
        f"{whole / SECONDS:.0%} with Ray's threads."
    )


if __name__ == "__main__":
    main()
