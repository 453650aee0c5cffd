"""Wall time of one sweep on one GPU: inline, on one Ray actor, and on four that share the GPU."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

import raycert
from tests.benchmarks import speed, speed_gpu

# The command's flags, and the sweep's resources.
WAYS = {
    "inline": (["--inline"], {}),
    "one actor": ([], {"gpus_per_worker": 1, "workers": 1}),
    "four actors": ([], {"gpus_per_worker": 0.25, "workers": 4}),
}


def write_project(folder, examples):
    classifier, x = speed_gpu.calibrated("resnet110")
    save_file(classifier.network.state_dict(), folder / "weights.safetensors")
    images = np.random.default_rng(0).random((examples, *x.shape), np.float32)
    np.savez(folder / "data.npz", x=images, y=np.zeros(examples, int))


def submit(folder, way, draws):
    """The wall seconds and the votes of a fresh run."""
    flags, resources = WAYS[way]
    model = {"build": "cifar_resnet110", "weights": "weights.safetensors", "normalize": "cifar10"}
    sweep = {
        "output": way,
        "dataset": {"path": "data.npz"},
        "models": {"resnet110": model | {"precision": "float16"}},
        "noise": {"measure": "gaussian", "sigma": speed.SIGMA},
        "sampling": {"n": draws},
        "resources": resources,
    }
    file = folder / "sweep.yaml"
    file.write_text(json.dumps(sweep))
    began = time.perf_counter()
    command = [sys.executable, "-m", "raycert", "submit", file, *flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    seconds = time.perf_counter() - began
    votes = Counter()
    for row in raycert.open_run(folder / way).votes.to_pylist():
        for vote, count in zip(row["classes"], row["counts"], strict=True):
            votes[row["example"], vote] += count
    return seconds, votes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=50)
    parser.add_argument("--draws", type=int, default=100_000, help="for each example")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    args = parser.parse_args()
    if not torch.cuda.is_available():
        print("Skipped: there is no CUDA device.")
        return
    with tempfile.TemporaryDirectory() as name:
        folder, first = Path(name), None
        write_project(folder, args.examples)
        for way in args.ways:
            seconds, votes = submit(folder, way, args.draws)
            first = first or votes
            print(
                f"{way}: {votes.total():,} passes in {seconds:.0f} s, and counts that are "
                f"{(votes - first).total():,} votes from the first run's",
                flush=True,
            )


if __name__ == "__main__":
    main()
