"""A worker's peak memory at n = 1e6 against n = 1e3, each in a fresh process.

The model is a small convolutional network on 28 x 28 inputs, whose 1e6 draws would fill 3 GiB.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import nn

from raycert.sampling.worker import Worker
from raycert.sweep.expand import cells
from raycert.sweep.sweep import Sweep
from raycert.work import Piece, Probe, Unit


def network():
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 4, stride=2), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, stride=2), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 6 * 6, 10)),
    )


def peak_mib(data, n, device):
    """Return the host's and the GPU's peak, once all n draws are sampled as one piece."""
    torch.set_num_threads(1)
    sweep = Sweep(
        output=str(data.with_name("run")),
        dataset={"path": str(data)},
        models={"small": {"build": "tests.benchmarks.memory:network"}},
        noise={"measure": "gaussian", "sigma": 0.25},
    )
    [cell] = cells(sweep, (1, 28, 28))
    worker = Worker(device, None)
    worker.run(Probe(cell, (0,), n))
    [tally] = worker.run(Unit(cell, (Piece(0, 1, 0, n),), n)).tallies
    assert sum(tally.counts) == n
    unit = 2**20 if sys.platform == "darwin" else 2**10
    host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit
    return host, torch.cuda.max_memory_allocated() / 2**20 if device == "cuda" else 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    device = parser.parse_args().device
    print("| n | peak resident MiB | peak GPU MiB |\n| --- | --- | --- |")
    peaks = []
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder) / "data.npz"
        np.savez(data, x=np.random.default_rng(0).random((1, 1, 28, 28), np.float32), y=[0])
        for n in (10**3, 10**6):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                host, gpu = pool.submit(peak_mib, data, n, device).result()
            print(f"| {n:,} | {host:.0f} | {gpu:.0f} |")
            peaks.append(host)
    print(f"\nResident memory grew by {peaks[1] / peaks[0] - 1:.1%}.")


if __name__ == "__main__":
    main()
