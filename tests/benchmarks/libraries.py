"""Draws a second on one CPU core, against a library's own loop at its best batch size.

Each loop draws NumPy's float32 noise, predicts and counts. The two take turns, and the share is
the median of the rounds'. Times are the process's CPU time, also for choosing each loop's batch
size. It fails below 85%.
"""

import argparse
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import joblib
import numpy as np
import torch
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from raycert.sampling.models import load_classifier
from raycert.sampling.sampler import Sampler
from raycert.sweep.expand import cells
from raycert.sweep.sweep import Sweep
from tests.benchmarks.speed import NOISE, SIGMA, per_second, raycert_rate, resnet20

LEAST_SHARE = 0.85


def forest(folder):
    """100 trees on 20 features, at the input where they tie most: its class is in doubt."""
    x, y = make_classification(3000, 20, n_informative=8, flip_y=0.05, random_state=0)
    model = RandomForestClassifier(random_state=0).fit(x[:2000], y[:2000])
    joblib.dump(model, folder / "forest.joblib")
    doubtful = x[2000:][np.abs(model.predict_proba(x[2000:])[:, 1] - 0.5).argmin()]
    entry = {"build": folder / "forest.joblib", "allow_pickle": True}
    return (
        entry,
        torch.tensor(doubtful).float(),
        model.predict,
        (1024, 4096, 16_384, 65_536),
        65_536,
    )


def onnx_resnet20(folder):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    model, x = resnet20()
    file, names = folder / "resnet20.onnx", {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}}
    with warnings.catch_warnings(action="ignore"):  # the newer exporter needs another package
        torch.onnx.export(model, (x[None],), file, dynamo=False, **names)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])

    def predict(rows):
        return session.run(None, {"x": rows})[0].argmax(1)

    return {"build": file}, x, predict, (1, 4, 16, 64, 256), 512


def own_rate(predict, x, batch_size, draws):
    generator, x = np.random.default_rng(0), x.numpy()

    def run():
        counts = 0
        for _ in range(draws // batch_size):
            noise = generator.standard_normal((batch_size, *x.shape), np.float32)
            counts += np.bincount(predict(x + np.float32(SIGMA) * noise), minlength=10)

    return per_second(draws, run)


def compare(make, folder, rounds):
    entry, x, predict, sizes, draws = make(folder)
    noise = {"measure": "gaussian", "sigma": SIGMA}
    sweep = Sweep(output=folder / "run", dataset={"path": folder}, models={"m": entry}, noise=noise)
    sampler = Sampler(load_classifier(*cells(sweep, tuple(x.shape))), x.shape, copy=False)
    with mock.patch("time.perf_counter", time.process_time):  # as on a core of its own
        sampler.tune(x, NOISE, 100 * draws)
    best = max(sizes * 2, key=lambda size: own_rate(predict, x, size, draws))
    rates = [
        (raycert_rate(sampler, x, draws), own_rate(predict, x, best, draws)) for _ in range(rounds)
    ]
    ours, theirs = np.median(rates, axis=0)
    share = np.median([one / other for one, other in rates])
    own, batch = f"{theirs:,.0f} (batch {best:,})", sampler.engine.pace.batch_size
    print(f"| {make.__name__} | {own} | {ours:,.0f} (batch {batch:,}) | {share:.0%} |", flush=True)
    return share


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    torch.set_num_threads(1)
    print("| model | own loop | raycert | share |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as folder:
        shares = [compare(make, Path(folder), rounds) for make in (forest, onnx_resnet20)]
    sys.exit(int(min(shares) < LEAST_SHARE))


if __name__ == "__main__":
    main()
