"""Wall time from `raycert submit` to a table, on the real ResNet-20 and CIFAR-10 images.

ART spends the same on every image, so its time is extrapolated from its measured rate. On a CPU
it is credited with one perfectly parallel process for each core, and with no start-up.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import torch

import raycert
from tests.benchmarks import speed
from tests.support import SHARED_DATA

N0, N = 100, 100_000
ON_GPU = torch.cuda.is_available()
FASTEST = "float16" if ON_GPU else "int8"


def submit(examples, sampling, precision="float32", **resources):
    """The wall seconds, the draws and the table of a fresh run."""
    weights = SHARED_DATA / "models/resnet20_noise_0.25.pth.tar"
    model = {"build": "cifar_resnet20", "weights": str(weights), "normalize": "cifar10"}
    sweep = {
        "output": "run",
        "dataset": {"path": str(SHARED_DATA / "cifar10_test_first1000.npz"), "limit": examples},
        "models": {"resnet20": model | {"precision": precision}},
        "noise": {"measure": "gaussian", "sigma": speed.SIGMA},
        "sampling": sampling,
        "certify": {"certificates": "neyman_pearson", "radii": {"l2": [0, 0.25, 0.5, 0.75]}},
        "resources": resources,
    }
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "sweep.yaml")
        file.write_text(json.dumps(sweep))
        command = [sys.executable, "-m", "raycert", "submit", file, *["--inline"] * ON_GPU]
        began = time.perf_counter()
        fresh = os.environ | {"TORCH_HOME": folder}  # so that nothing is remembered of tuning
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=fresh)
        seconds = time.perf_counter() - began
        run = raycert.open_run(Path(folder, "run"))
        return seconds, sum(run.votes["n"].to_pylist()), run.accuracy["certified"].to_pylist()


def peer_rates():
    """Passes a second of the plain loop and, where it is installed, of ART, on one device."""
    torch.set_num_threads(1)
    model, x = speed.resnet20()
    clock, draws = time.perf_counter, 100_000 if ON_GPU else 3000
    if ON_GPU:
        model, x = model.cuda(), x.cuda()
    rates = {"plain loop": max(speed.plain_rate(model, x, draws, clock) for _ in range(2))}
    if not ON_GPU:
        batch = speed.best_art_batch_size(model, x)
        rates["ART"] = max(speed.art_rate(model, x, batch, draws, clock) for _ in range(2))
    return rates


def to_the_table(examples, precision, rates):
    workers, fixed_draws = 1 if ON_GPU else os.cpu_count(), examples * (N0 + N)
    seconds, draws, table = submit(examples, {"scheme": "adaptive", "n": N}, precision)
    print(f"{examples} images, {precision}: {seconds:.0f} s, {draws:,} passes, certified {table}")
    for name, rate in rates.items():
        theirs, fewer = fixed_draws / (rate * workers), fixed_draws / draws
        print(
            f"  against {name} ({theirs:,.0f} s, extrapolated): {theirs / seconds:.1f}x = "
            f"{fewer:.1f}x from fewer passes x {theirs / seconds / fewer:.2f}x from faster ones"
        )
    if ON_GPU:  # a CPU would take hours
        seconds, _, table = submit(examples, {"n0": N0, "n": N}, precision)
        print(f"{examples} images, fixed: {seconds:.0f} s, certified {table}")


def through_ray(rates, rounds):
    """A short run's time is taken off a long one's, which leaves start-up aside."""

    def timed(workers, examples):
        return submit(examples, {"n": 2000}, workers=workers)[:2]

    short = {workers: min(timed(workers, 4 * workers) for _ in range(2)) for workers in (1, 2)}
    found = {1: [], 2: []}
    for workers in (1, 2) * rounds:  # in turns, since a shared machine's speed drifts
        (seconds, draws), (start_up, few) = timed(workers, 28 * workers), short[workers]
        found[workers].append(round((draws - few) / (seconds - start_up)))
    for workers, each in found.items():
        gain = median(each) / workers / rates["plain loop"]
        print(f"{workers} on Ray: {each} passes/s, median {gain:.2f}x the plain loop a core")
    print(f"two workers against one, by medians: {median(found[2]) / median(found[1]):.2f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=1000 if ON_GPU else 200)
    parser.add_argument("--precisions", nargs="*", default=["float32", FASTEST])
    parser.add_argument("--rounds", type=int, default=5, help="of one worker against two")
    options = parser.parse_args()
    if not SHARED_DATA.is_dir():
        sys.exit("needs third-party test data: set RAYCERT_TEST_DATA")
    rates = peer_rates()
    print(", ".join(f"{name}: {rate:,.0f} passes/s" for name, rate in rates.items()))
    for precision in options.precisions:
        to_the_table(options.examples, precision, rates)
    if options.rounds and not ON_GPU:
        through_ray(rates, options.rounds)


if __name__ == "__main__":
    main()
