"""The real ResNet-20 in int8 against float32, both in ONNX Runtime on one core, in CPU time."""

import sys
import time
from statistics import median

import numpy as np
import torch

from raycert.maths.measures import Gaussian
from raycert.sampling.calibrating import int8_model
from raycert.sampling.models.int8.exporting import exported
from raycert.sampling.models.int8.running import logits_of
from raycert.sampling.sampler import Sampler
from tests.benchmarks import speed
from tests.support import SHARED_DATA

BATCH_SIZES, ROUNDS, TIMED_DRAWS = (4, 16, 64), 9, 128
IMAGES, DRAWS_EACH = 900, 8  # the last 64 images calibrate


def rate(logits, noisy, batch_size):
    began = time.process_time()
    for first in range(0, TIMED_DRAWS, batch_size):
        logits(noisy[first : first + batch_size])
    return TIMED_DRAWS / (time.process_time() - began)


def votes(logits, noisy):
    return np.concatenate([logits(rows).argmax(1) for rows in np.split(noisy, len(noisy) // 16)])


def main():
    if not SHARED_DATA.is_dir():
        sys.exit("needs third-party test data: set RAYCERT_TEST_DATA")
    torch.set_num_threads(1)
    model, x = speed.resnet20()
    images = np.load(SHARED_DATA / "cifar10_test_first1000.npz")["x"].transpose(0, 3, 1, 2)
    images = np.ascontiguousarray(images / np.float32(255))
    began = time.process_time()
    int8 = logits_of(int8_model(Sampler(model, x.shape), images[-64:], Gaussian(speed.SIGMA)))
    print(f"calibrating: {time.process_time() - began:.1f} s")
    float32 = logits_of(exported(model, torch.from_numpy(images[:3])).SerializeToString())

    clean = np.tile(images[:IMAGES], (DRAWS_EACH, 1, 1, 1))
    noisy = clean + speed.SIGMA * np.random.default_rng(0).standard_normal(clean.shape, np.float32)
    rounds = [
        [max(rate(each, noisy, size) for size in BATCH_SIZES) for each in (float32, int8)]
        for _ in range(ROUNDS)
    ]
    ratios = sorted(ours / theirs for theirs, ours in rounds)
    print(
        "passes/s in float32 and int8:", *(f"{median(r):,.0f}" for r in zip(*rounds, strict=True))
    )
    print(f"ratio: {median(ratios):.2f}x, from {ratios[0]:.2f} to {ratios[-1]:.2f}")
    share = np.mean(votes(int8, noisy) != votes(float32, noisy))
    print(f"disagreement: {share:.2%} of {len(noisy):,} votes")


if __name__ == "__main__":
    main()
