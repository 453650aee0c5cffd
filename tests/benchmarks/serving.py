"""A warm prediction against a bare forward pass and ART's, and the passes that stopping saves.

The contenders take turns, and each keeps its best round. Times are the process's CPU time.
"""

import time

import numpy as np
import torch

import raycert
from raycert.serving.base_classifier import BaseClassifier
from tests.benchmarks.speed import SIGMA, resnet20
from tests.support import SHARED_DATA

ROUNDS, IMAGES = 15, 500


def art_predict(model, x):
    from art.estimators.certification.randomized_smoothing import PyTorchRandomizedSmoothing

    smoothed = PyTorchRandomizedSmoothing(
        model=model,
        loss=torch.nn.CrossEntropyLoss(),
        input_shape=tuple(x.shape),
        nb_classes=10,
        device_type="cpu",
        sample_size=100,
        scale=SIGMA,
    )
    return lambda: smoothed.predict(x[None].numpy(), batch_size=100)


def latency(g, model, x):
    rows = x + SIGMA * torch.randn(100, *x.shape)
    contenders = {
        "bare forward pass": torch.inference_mode()(lambda: model(rows)),
        "raycert": lambda: g.predict(x[None], n=100),
        "ART": art_predict(model, x),
    }
    best = dict.fromkeys(contenders, np.inf)
    for _ in range(ROUNDS):
        for name, call in contenders.items():
            began = time.process_time()
            call()
            best[name] = min(best[name], time.process_time() - began)
    for name, seconds in best.items():
        print(f"{name:18} {1000 * seconds:6.1f} ms  {seconds / best['bare forward pass']:.2f}x")


def passes_saved(g):
    with np.load(SHARED_DATA / "cifar10_test_first1000.npz") as stored:
        images = stored["x"][-IMAGES:].transpose(0, 3, 1, 2) / np.float32(255)
    drawn, votes = [], BaseClassifier.votes

    def counting(base, inputs, measure, seed, pieces):
        drawn.extend(piece.draws for piece in pieces)
        return votes(base, inputs, measure, seed, pieces)

    BaseClassifier.votes = counting
    abstained = (g.predict(images, n=1000, stop_early=True) == -1).mean()
    each = sum(drawn) / IMAGES
    print(f"stop_early, n = 1,000: {each:.0f} passes an image, {1000 / each:.1f}x fewer")
    print(f"It abstained on {abstained:.1%} of {IMAGES} images.")


def main():
    torch.set_num_threads(1)
    model, x = resnet20()
    g = raycert.Smoothed(model, scale=SIGMA, seed=0)
    latency(g, model, x)
    if SHARED_DATA.is_dir():
        passes_saved(g)


if __name__ == "__main__":
    main()
