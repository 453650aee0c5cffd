"""Random words that are the same on every device: those of NumPy's Philox4x64."""

import warnings
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from raycert.sampling.streams import HostStream

Counter = tuple[int, int, int, int]
Source = Callable[[int, Counter, int, torch.device], Tensor]  # key, counter, count, device

_STRETCH = 2**40  # counters for each call, so that no call's words depend on an earlier one's size


class WordStream(HostStream):
    def __init__(self, key: int, device: torch.device) -> None:
        super().__init__(key)
        self._key, self._device = key, device
        self.seek(0, 0, 0)

    def seek(self, example: int, stage: int, block: int) -> None:
        super().seek(example, stage, block)
        self._address, self._calls = (block, stage, example), 0

    def words(self, count: int) -> Tensor:
        """Uniform int64 values on the device. A larger `count` begins with the same ones."""
        self._calls += 1
        counter = (self._calls * _STRETCH, *self._address)
        return source_for(self._device)(self._key, counter, count, self._device)


def from_host(key: int, counter: Counter, count: int, device: torch.device) -> Tensor:
    bits = np.random.Philox(key=key, counter=np.array(counter, np.uint64))
    return torch.from_numpy(bits.random_raw(count).view(np.int64)).to(device)


@cache
def source_for(device: torch.device) -> Source:
    """A GPU makes its own words, once it has shown that they are the host's."""
    if device.type != "cuda":
        return from_host
    trial = 3**80, (5 * _STRETCH, 7, 11, 3**39), 10_001, device
    try:
        from raycert.sampling.philox_kernel import from_kernel

        if torch.equal(from_kernel(*trial), from_host(*trial)):
            return from_kernel
        cause = "its words differ"
    except Exception as error:  # Triton may be absent, or lack a C compiler
        cause = f"{type(error).__name__}: {error}"
    warnings.warn(
        f"the GPU cannot draw exact noise ({cause}), so the CPU does. That is slower, and gives "
        "the same votes",
        stacklevel=1,
    )
    return from_host
