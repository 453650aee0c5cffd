"""How busy the real driver keeps 1,000 stand-in GPUs: `python -m tests.benchmarks.fleet`.

The clock is virtual. It runs while any thread of the driver computes, as if all shared one core,
and skips ahead when the driver has nothing to do. Each call is also charged the pickling of its
pieces and tallies, and what the `pool` benchmark measured for Ray. Workers are charged their
passes alone: nothing for starting, loading a model or an image, or the network.
"""

import argparse
import gc
import heapq
import pickle
import tempfile
import time
from contextlib import contextmanager, nullcontext
from itertools import count
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow.parquet as pq
from ray import cloudpickle

from raycert.cluster.pool import POLL_SECONDS
from raycert.driver.submit import submit
from raycert.work import Outcome, Unit
from tests.benchmarks.stand_ins import StandIn, imagenet_plan

CALL_SECONDS, TURN_SECONDS = 0.0008, 0.001  # Ray's, with 1,000 calls in flight
SHORTEST_TURN_SECONDS = 0.04  # the workers wait for it, but it halves the time to simulate


class Clock:
    def __init__(self):
        self._ahead = 0.0

    def __call__(self):
        return time.process_time() + self._ahead

    def charge(self, seconds):
        self._ahead += seconds

    def sleep_until(self, moment):
        """Other threads work meanwhile, and time is skipped only if none has work."""
        while self() < moment:
            others = time.process_time() - time.thread_time()
            time.sleep(0.001)
            if time.process_time() - time.thread_time() - others < 1e-5:
                self.charge(max(moment - self(), 0))

    @contextmanager
    def stopped(self):
        began = time.thread_time()
        gc.disable()  # the driver's collections must not hide in here
        yield
        self.charge(began - time.thread_time())
        gc.enable()


class Fleet:
    """A pool that acts as `RayPool` does: one call in flight for each worker."""

    def __init__(self, size, stand_in, clock):
        self.size, self._stand_in, self._clock = size, stand_in, clock
        self._idle, self._calls, self._order = [None] * size, [], count()
        self._woke = clock()
        self.spans, self.switches = [], 0

    def step(self, next_job):
        clock = self._clock
        while self._idle and (job := next_job(self._idle[-1])):
            self.switches += self._idle.pop() not in (None, job.cell.classifier_id)
            self._call(job)
        clock.charge(TURN_SECONDS)
        first_answer = self._calls[0][0] if self._calls else np.inf
        earliest = self._woke + SHORTEST_TURN_SECONDS
        clock.sleep_until(np.clip(first_answer, earliest, clock() + POLL_SECONDS))
        self._woke = clock()
        now, outcomes = clock(), []
        while self._calls and self._calls[0][0] <= now:
            _, _, job, answer = heapq.heappop(self._calls)
            self._idle.append(job.cell.classifier_id)
            outcomes.append(Outcome(job, pickle.loads(answer)))
        return outcomes

    def _call(self, job):
        cloudpickle.dumps(Unit(None, job.pieces, 0) if isinstance(job, Unit) else None)
        self._clock.charge(CALL_SECONDS)
        with self._clock.stopped():
            answer, seconds = self._stand_in.run(job)
            answer = pickle.dumps(answer)
        now = self._clock()
        heapq.heappush(self._calls, (now + seconds, next(self._order), job, answer))
        self.spans.append((now, now + seconds))


def busy_share(spans, workers, start=0.0, stop=1.0):
    """In this part of the time from the first call to the last answer."""
    spans = np.array(spans)
    window = spans.min() + np.ptp(spans) * np.array([start, stop])
    return np.diff(spans.clip(*window)).sum() / (workers * np.ptp(window))


def measure(examples, step, workers):
    with tempfile.TemporaryDirectory() as folder:
        plan, clock = imagenet_plan(Path(folder), Path(folder, "run"), examples, step), Clock()
        fleet = Fleet(workers, StandIn(plan), clock)
        with patch("time.monotonic", clock):
            began = clock()
            results = submit(plan.sweep, lambda *_: nullcontext(fleet), lambda _: plan)
            ended = clock()
        assert results.complete
        rows = sum(pq.read_metadata(file).num_rows for file in Path(folder).glob("run/votes/*"))
        draws = sum(found.draws for found in results.current)
    cells = len(plan.cells)
    first, last = np.min(fleet.spans), np.max(fleet.spans)
    tenths = (busy_share(fleet.spans, workers, k / 10, (k + 1) / 10) for k in range(10))
    print(
        f"{cells} x {examples:,} examples, {rows / examples / cells:.1f} looks each, {workers:,} "
        f"workers: {busy_share(fleet.spans, workers):.1%} busy for {last - first:.0f} s\n"
        f"  by tenths of that time: {' '.join(f'{share:.0%}' for share in tenths)}\n"
        f"  {first - began:.1f} s before it, {ended - last:.1f} s after; {len(fleet.spans):,} "
        f"calls, {fleet.switches:,} changes of model; {rows:,} stages of {draws:,} draws",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=int, nargs="*", default=[50_000, 400_000])
    parser.add_argument("--workers", type=int, default=1000)
    parser.add_argument("--step", type=float, default=0.5, help="between the table's radii")
    flags = parser.parse_args()
    for examples in flags.examples:
        measure(examples, flags.step, flags.workers)


if __name__ == "__main__":
    main()
