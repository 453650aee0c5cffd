"""A quick look at a classifier in one precision: its rate, and how its votes differ."""

import time

import torch
from torch import Tensor

from raycert.sampling.inputs import Read
from raycert.sampling.noise import perturbed
from raycert.sampling.preflight import differs_from_float32, draws_per_second, readable
from raycert.sampling.sampler import Sampler
from raycert.work import PrecisionTried, TryPrecision

_FIRST_ROWS = 4
_MOST_DRAWS, _SECONDS = 2048, 1.0  # for the disagreement


def tried(job: TryPrecision, sampler: Sampler, read: Read) -> PrecisionTried:
    measure, generator = job.cell.measure, torch.Generator().manual_seed(0)
    clean = torch.stack([found.x for found in readable(read, job.examples, sampler)])
    clean = clean.view(-1, *sampler.shape)

    def noisy(first: int, count: int) -> Tensor:
        return perturbed(clean[(first + torch.arange(count)) % len(clean)], measure, generator)

    rate = untuned = max(_rate(sampler, noisy(0, _FIRST_ROWS)) for _ in range(2))
    rows = _FIRST_ROWS
    if untuned >= job.hopeless_rate:
        sampler.tune(clean[0], measure, job.draws_ahead)
        rate = draws_per_second(sampler, clean[0], measure, job.draws_ahead)
        rows = min(_MOST_DRAWS, max(rows, sampler.engine.pace.batch_size))

    draws, differing, deadline = 0, 0, time.perf_counter() + _SECONDS
    while sampler.precision != "float32" and draws < _MOST_DRAWS:
        differing += int(differs_from_float32(sampler, noisy(draws, rows)).sum())
        draws += rows
        if time.perf_counter() > deadline:
            break
    return PrecisionTried(rate, untuned, draws, differing)


def _rate(sampler: Sampler, rows: Tensor) -> float:
    began = time.perf_counter()
    sampler.classify(rows).tolist()  # waits for the device
    return len(rows) / (time.perf_counter() - began)
