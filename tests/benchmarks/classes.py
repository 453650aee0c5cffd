"""Sampling a model of 20,000 classes, against its bare forward pass and argmax, on one CPU core.

Both run the model as it was built, at the same batch size and in turns. Times are CPU time.
"""

import numpy as np
import torch
from torch import nn

from raycert.sampling.sampler import Sampler
from tests.benchmarks.speed import per_second, raycert_rate

CLASSES, DRAWS, BATCH_SIZE, ROUNDS = 20_000, 4096, 256, 9


@torch.inference_mode()
def bare_rate(model, x):
    batch = x + torch.randn(BATCH_SIZE, len(x))
    return per_second(DRAWS, lambda: [model(batch).argmax(1) for _ in range(DRAWS // BATCH_SIZE)])


def main():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for features in (16, 128, 512):
        model, x = nn.Linear(features, CLASSES), torch.randn(features)
        sampler = Sampler(model, x.shape, batch_size=BATCH_SIZE, tuning="off")
        ratios = [bare_rate(model, x) / raycert_rate(sampler, x, DRAWS) for _ in range(ROUNDS)]
        low, middle, high = np.quantile(ratios, [0.25, 0.5, 0.75])
        print(f"{features} features: {middle:.2f}x the time (quartiles {low:.2f} to {high:.2f})")


if __name__ == "__main__":
    main()
