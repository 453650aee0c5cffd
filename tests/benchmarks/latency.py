"""How busy workers stay beside a distant store: `python -m tests.benchmarks.latency`.

The real driver writes to SeaweedFS, which must be on the PATH, with 50 ms added to each request.
Time is the wall clock's, and the workers are stand-ins. Files are merged far more often than in a
real run, where that takes 21 minutes to come about. Meanwhile a reader keeps reading the votes.
"""

import argparse
import multiprocessing
import tempfile
import time
from contextlib import contextmanager, nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np

from raycert.analysis.results import read_results
from raycert.driver.submit import submit
from raycert.store import journal, schemas
from raycert.store.store import Store
from tests.benchmarks.fleet import Fleet, busy_share
from tests.benchmarks.stand_ins import StandIn, imagenet_plan
from tests.slow_store import BUCKET, slow_store

OUTPUT = f"s3://{BUCKET}/run"


class WallClock:
    __call__ = staticmethod(time.monotonic)
    charge = staticmethod(time.sleep)
    stopped = nullcontext

    def sleep_until(self, moment):
        time.sleep(max(moment - self(), 0))


def read_until(stop, readings):
    """Each reading must have every key that the one before it had, once."""
    before = set()
    while not stop.wait(1):
        if Store(OUTPUT).manifest():
            votes = read_results(OUTPUT).votes.select(["cell_id", "example", "stage"])
            keys = set(zip(*votes.to_pydict().values(), strict=True))
            assert before <= keys
            assert len(keys) == len(votes)
            before = keys
            readings.value += 1


@contextmanager
def reader():
    processes = multiprocessing.get_context("spawn")
    stop, readings = processes.Event(), processes.Value("i")
    process = processes.Process(target=read_until, args=(stop, readings))
    process.start()
    try:
        yield readings
    finally:
        stop.set()
        process.join()
    assert process.exitcode == 0


def merge_seconds():
    """Of a merge of as many files as in a real run."""
    store = Store(f"s3://{BUCKET}/merged")
    writer = journal.Journal(store, "attempt")
    for example in range(journal.FILES_PER_MERGE):
        row = "cell", example, 0, 0, 1, [0], [1], "digest", 0.0, "cpu"
        writer.append(schemas.from_rows([row], schemas.VOTES))
    began = time.monotonic()
    writer.merge()
    return time.monotonic() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=2000)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--files", type=int, default=16, help="how many make a merge")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, slow_store(), reader() as readings:
        plan = imagenet_plan(Path(folder), OUTPUT, flags.examples)
        fleet = Fleet(flags.workers, StandIn(plan), WallClock())
        with patch.multiple(journal, FILES_PER_MERGE=flags.files, SMALL_FILE_ROWS=10**6):
            began = time.monotonic()
            results = submit(plan.sweep, lambda *_: nullcontext(fleet), lambda _: plan)
            ended = time.monotonic()
        assert results.complete
        names = results.store.folder.names("votes", ".parquet")
        print(f"merging {journal.FILES_PER_MERGE} files: {merge_seconds():.1f} s")
    written = 1 + max(int(name.removesuffix(".parquet")[-6:]) for name in names[:-1])
    first, last = np.min(fleet.spans), np.max(fleet.spans)
    print(
        f"{flags.workers} workers: {busy_share(fleet.spans, flags.workers):.1%} busy for "
        f"{last - first:.0f} s, with {first - began:.1f} s before it and {ended - last:.1f} s after"
        f"\n{written} files written, {len(names) - 1} left; {readings.value} whole readings"
    )


if __name__ == "__main__":
    main()
