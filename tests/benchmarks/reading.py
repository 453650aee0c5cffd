"""Reading a million adaptive examples: `python -m tests.benchmarks.reading`.

Each command runs in a process of its own, start-up included. The run's files are laid out as a
large cluster leaves them, with each example's stages in as many files.
"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from raycert.analysis.votes import counts_of
from raycert.driver.submit import submit
from raycert.driver.workers import InlinePool
from raycert.store import schemas
from raycert.store.journal import Journal
from raycert.store.store import Store
from raycert.work import Identity, Replay, Replayed
from tests.benchmarks.report import measured
from tests.benchmarks.stand_ins import DEVICE, RATE, Votes, imagenet_plan, label_of

SIGMA, STEP = 0.5, 0.25  # which take about 16 looks
EXAMPLES_UNDER_WAY = 250_000


def plan_in(folder, examples):
    return imagenet_plan(Path(folder), Path(folder, "run"), examples, STEP, [SIGMA])


def build(folder, examples):
    plan = plan_in(folder, examples)
    [cell], store, stages = plan.cells, Store(plan.sweep.output), 0
    votes, journal = Votes(cell, examples), Journal(store, "attempt")
    settling = cell.scheme.settling(np.arange(examples), plan.sweep.certify)
    for first in range(0, examples, EXAMPLES_UNDER_WAY):
        example = np.arange(first, min(first + EXAMPLES_UNDER_WAY, examples))
        for stage, n in enumerate(cell.scheme.stages):
            classes, counts = votes.lists(example, stage, 0, n)
            table = schemas.from_columns(
                schemas.VOTES,
                len(example),
                **{"cell_id": cell.id, "example": example, "stage": stage, "n": n},
                **{"label": label_of(example), "classes": classes, "counts": counts},
                input_digest=plan.examples["input_digest"].take(example),
                seconds=np.random.default_rng(stage).normal(1, 0.01, len(example)) * n / RATE,
                device=DEVICE,
            )
            journal.append(table)
            stages += len(table)
            example = np.setdiff1d(example, settling.done(counts_of(table)), assume_unique=True)
    manifest = plan.manifest(store.write_plan(plan.examples), {}, lambda _: False)
    store.write_manifest(manifest)
    print(f"{examples:,} examples, {stages / examples:.1f} looks each", flush=True)


def resume(folder, examples):
    """With a worker that finds the model unchanged, and has nothing to sample."""

    def run(job):
        return Replayed(0, None, None) if isinstance(job, Replay) else Identity("state", None)

    plan = plan_in(folder, examples)
    assert submit(plan.sweep, lambda *_: nullcontext(InlinePool(run)), lambda _: plan).complete


def measure(folder, examples, names):
    def calling(name):
        return "-c", f"from tests.benchmarks.reading import *; {name}({folder!r}, {examples})"

    # In another process, because a child's peak memory starts from its parent's.
    subprocess.run([sys.executable, *calling("build")], check=True)
    run, gate = f"{folder}/run", ("--norm=l2", "--radius=0.5", "--min-accuracy=0.1")
    commands = {
        "report": ("-m", "raycert", "report", run),
        "status": ("-m", "raycert", "status", run),
        "check": ("-m", "raycert", "check", run, *gate),
        "certify": ("-m", "raycert", "certify", run, "--alpha=0.01"),
        "resume": calling("resume"),
    }
    for name in names:
        _, cpu, memory = measured(*commands[name])
        print(f"{name:<8}{cpu:>6.1f} CPU s, peak {memory:,.0f} MiB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*")
    parser.add_argument("--examples", type=int, default=10**6)
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        names = flags.commands or ["report", "status", "check", "certify", "resume"]
        measure(folder, flags.examples, names)


if __name__ == "__main__":
    main()
