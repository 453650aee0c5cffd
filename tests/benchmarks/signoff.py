"""Forward passes that `check SWEEP` saves, and how often it passes a model that it should not.

The driver and the gate are the product's. Only the workers are simulated: they draw votes from the
vote shares in Cohen et al.'s published logs, and every pass handed to them is counted.
"""

import argparse
import io
import sys
import tempfile
from contextlib import redirect_stderr
from pathlib import Path

import numpy as np

from raycert.gate.looks import MinAccuracy
from tests.benchmarks.passes import ALPHA, label_shares
from tests.gate.simulation import SimulatedProject, dataset_scores, pass_rate
from tests.support import SHARED_DATA

EXAMPLES, DRAWS, WORKERS = 10_000, 100_000, 16
GOALS = {10: 20, 6: 8}  # points from the minimum: how many times fewer passes


def project_of(folder, shares, sigma, seed):
    project = SimulatedProject(folder, shares, radii=[sigma], n=DRAWS, seed=seed)
    return project.change(noise=[{"measure": "gaussian", "sigma": sigma}])


def savings(folder, dataset, sigma, seeds):
    """The certified accuracy, and by distance: the passes of all examples over a check's mean."""
    shares = label_shares(np.random.default_rng(0), dataset, sigma, EXAMPLES // 400)[:EXAMPLES]
    whole = project_of(folder / "whole", shares, sigma, 0)
    (accuracy,) = whole.sample(workers=WORKERS).accuracy["certified_accuracy"].to_pylist()
    found = {}
    for points in GOALS:
        for side, expected in (-1, "PASS"), (1, "FAIL"):
            passes, right = [], 0
            for seed in range(seeds):
                project = project_of(folder / f"{points} {side} {seed}", shares, sigma, seed)
                signed = project.check(accuracy + side * points / 100, sigma, workers=WORKERS)
                passes.append(project.pool.passes)
                right += signed["verdict"] == expected
            found[points, expected] = whole.pool.passes / np.array(passes), right
    return accuracy, found


def print_savings(logs, seeds):
    """Returns whether every mean reaches its goal."""
    print(f"{EXAMPLES:,} examples, radius = sigma, n = {DRAWS:,}, {WORKERS} workers, {seeds} seeds")
    print("| log | accuracy | points | verdict | fewer passes | worst seed | right verdicts |")
    print("| --- " * 7 + "|")
    is_met = True
    for dataset, sigma in logs:
        with tempfile.TemporaryDirectory() as folder, redirect_stderr(io.StringIO()):
            accuracy, found = savings(Path(folder), dataset, sigma, seeds)
        for (points, verdict), (ratios, right) in found.items():
            mean = 1 / np.mean(1 / ratios)
            is_met &= mean >= GOALS[points]
            missed = "" if mean >= GOALS[points] else f" (MISSES {GOALS[points]}x)"
            figures = f"{mean:.1f}x{missed} | {ratios.min():.1f}x | {right} of {seeds}"
            print(f"| {dataset} {sigma} | {accuracy:.1%} | {points} | {verdict} | {figures} |")
        sys.stdout.flush()
    return is_met


def print_wrong_passes(trials, minimum=0.4):
    """Returns whether each rate is within 5%."""
    print(f"\nPasses at 95% confidence, accuracy just under {minimum:.0%}, {trials:,} test sets")
    print("| sorted by | rate |\n| --- | --- |")
    rng, rates, accuracy = np.random.default_rng(0), [], minimum - 1e-9
    for key in ("nothing", "class", "difficulty"):
        datasets = (dataset_scores(rng, EXAMPLES, accuracy, ALPHA, key) for _ in range(trials))
        rates.append(pass_rate(MinAccuracy(minimum, ALPHA), datasets))
        print(f"| {key} | {rates[-1]:.1%} |", flush=True)
    return max(rates) <= 0.05


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="checks for each minimum")
    parser.add_argument("--trials", type=int, default=2000, help="test sets for each error rate")
    arguments = parser.parse_args()
    is_met = True
    if (SHARED_DATA / "cohen-logs").is_dir():
        is_met = print_savings([("cifar10", 0.5), ("imagenet", 0.5)], arguments.seeds)
    else:
        print("Passes saved: skipped, as it needs the published logs. Set RAYCERT_TEST_DATA.")
    sys.exit(not (print_wrong_passes(arguments.trials) and is_met))


if __name__ == "__main__":
    main()
