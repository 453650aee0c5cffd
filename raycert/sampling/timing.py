"""Timing a forward pass, and searching for its best batch size."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import NamedTuple

import torch
from torch import Tensor

from raycert.sampling.rewrites.catalogue import Forward

GAIN = 1.02  # a smaller one is noise

_CLEAR_GAIN = 1.15
_HOPELESS = 0.7  # of the best rate
_LONG_PASS = 0.5  # seconds
_ROUNDS = 3
_SCHEDULING = Path("/proc/thread-self/schedstat")


class Pace(NamedTuple):
    batch_size: int
    draws_per_second: float

    @property
    def seconds(self) -> float:
        """Of one pass."""
        return self.batch_size / self.draws_per_second if self.draws_per_second else math.inf


def clock(device: torch.device) -> float:
    """Seconds, without those in which other processes kept this thread from a core.

    A GPU works on meanwhile, so there they count. Only Linux tells them.
    """
    if device.type != "cpu" or not _SCHEDULING.exists():
        return time.perf_counter()
    while True:
        waited, now = _nanoseconds_waited(), time.perf_counter()
        if waited == _nanoseconds_waited():  # or it lost its core between the two readings
            return now - waited / 1e9


def _nanoseconds_waited() -> int:
    return int(_SCHEDULING.read_bytes().split()[1])


def rate_of(forward: Forward, batch: Tensor, seconds: float) -> float:
    """Draws a second in the best of at least two passes, the first of which may be slow."""
    passes: list[float] = []
    while len(passes) < 2 or math.fsum(passes[1:]) < seconds:
        began = clock(batch.device)
        forward(batch)[0, 0].item()  # waits for the device
        passes.append(max(clock(batch.device) - began, 1e-6))
    return len(batch) / min(passes)


def in_turns(noisy: Tensor, *rivals: tuple[Forward, int]) -> list[float]:
    """The median rate of each at its batch size, timed so that a busy moment slows all alike."""
    batches = [(forward, tiled(noisy, size)) for forward, size in rivals]
    rounds = [[rate_of(*each, 0) for each in batches] for _ in range(_ROUNDS)]
    last = median(rates[-1] for rates in rounds)
    return [last * median(rates[at] / rates[-1] for rates in rounds) for at in range(len(rivals))]


def seconds_in_turns(*paces: Pace) -> float:
    return 2 * _ROUNDS * sum(pace.seconds for pace in paces)


def climb(
    pace_at: Callable[[int], Pace], start: Pace, largest: int, seconds: float, device: torch.device
) -> Pace:
    """Double the batch, or failing that halve it, for as long as that gains and time remains."""
    best, deadline = start, time.perf_counter() + seconds
    # On a busy machine the best of many short passes flatters a small batch. So a larger one needs
    # less of a gain, and one bad timing does not end the way up.
    for factor, gain, patience in ((2, GAIN, 2), (0.5, _CLEAR_GAIN, 1)):
        size, misses = start.batch_size, 0
        while 2 <= size * factor <= largest and time.perf_counter() < deadline:
            size = int(size * factor)
            pace = pace_at(size)
            # A long pass has no overhead left to share, so a small gain is the machine's drift.
            is_long = device.type == "cpu" and pace.seconds > _LONG_PASS
            if pace.draws_per_second > (_CLEAR_GAIN if is_long else gain) * best.draws_per_second:
                best, misses = pace, 0
                continue
            misses += 1
            is_hopeless = pace.draws_per_second < _HOPELESS * best.draws_per_second
            if is_hopeless or is_long or misses == patience:
                break
        if best != start:
            break
    return best


def tiled(noisy: Tensor, rows: int) -> Tensor:
    return noisy[torch.arange(rows, device=noisy.device) % len(noisy)]
