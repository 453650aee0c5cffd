"""Choose how to run a classifier."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn


@dataclass(frozen=True)
class Engine:
    name: str
    forward: Callable[[Tensor], Tensor]
    batch_size: int
    draws_per_second: float


def tune(module: nn.Module, sample: Tensor, batch_size: int | None) -> Engine:
    began = time.perf_counter()
    module(sample.clone())
    rate = len(sample) / (time.perf_counter() - began)
    return Engine("as built", lambda x: module(x.clone()), batch_size or 64, rate)
