"""Streams of randomness in which each block of each example's stages has an address."""

import math
from typing import Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

GRID = 2**24  # float32 holds every integer up to here
_CACHED = 2**14  # values that stay in the processor's cache; changing it changes the noise


class Stream(Protocol):
    """Independent float32 variates on one device."""

    def seek(self, example: int, stage: int, block: int) -> None:
        """Go to the start of a stretch of the stream that no other address shares."""

    def normal(self, rows: int, d: int) -> Tensor: ...

    def exponential(self, rows: int, d: int) -> Tensor: ...

    def grid(self, rows: int, d: int) -> Tensor:
        """Whole numbers, uniform from 0 to 2**24 - 1."""


class HostStream:
    """NumPy's Philox, since torch's CPU generator reads only 32 bits of a seed."""

    def __init__(self, key: int) -> None:
        self._bits = np.random.Philox(key=key)
        self._start = self._bits.state

    def seek(self, example: int, stage: int, block: int) -> None:
        # Drawing advances only the first word of the counter.
        self._start["state"]["counter"][1:] = block, stage, example
        self._bits.state = self._start

    def normal(self, rows: int, d: int) -> Tensor:
        # Box and Muller's transform vectorises, which NumPy's own sampler does not.
        values = np.empty((2, (rows * d + 1) // 2), np.float32)
        for start in range(0, values.shape[1], _CACHED):
            cosines, sines = values[:, start : start + _CACHED]
            radii = np.sqrt(-2 * np.log(self._uniform(len(sines))))
            angles = self._uniform(len(sines)) * math.tau
            np.multiply(np.cos(angles), radii, out=cosines)
            np.multiply(np.sin(angles), radii, out=sines)
        return torch.from_numpy(values.ravel()[: rows * d].reshape(rows, d))

    def exponential(self, rows: int, d: int) -> Tensor:
        values = self._uniform(rows * d).reshape(rows, d)
        return torch.from_numpy(np.log(values, out=values)).neg_()

    def grid(self, rows: int, d: int) -> Tensor:
        return torch.from_numpy((self._words(rows * d) >> 8).astype(np.float32).reshape(rows, d))

    def _uniform(self, count: int) -> NDArray[np.float32]:
        """In (0, 1], and 2**-32 apart near zero, where a logarithm makes the tail."""
        values = self._words(count).astype(np.float32)
        values += 0.5
        values *= 2.0**-32
        return values

    def _words(self, count: int) -> NDArray[np.uint32]:
        return self._bits.random_raw((count + 1) // 2).view(np.uint32)[:count]


class CudaStream:
    """Torch's Philox, with a key for each example and a range of counters for each block."""

    def __init__(self, key: int, device: torch.device) -> None:
        self._key = key
        self._device = device
        self._generator = torch.Generator(device)
        self.seek(0, 0, 0)

    def seek(self, example: int, stage: int, block: int) -> None:
        if stage >= 2**11 or block >= 2**30:
            raise ValueError(f"stage {stage}, block {block} lies past the end of the noise")
        self._generator.manual_seed((self._key + example) % 2**64)
        # Thousands of threads share a block, so each takes far fewer than its 2**22 values.
        self._generator.set_offset(stage << 52 | block << 22)

    def normal(self, rows: int, d: int) -> Tensor:
        return self._empty(rows, d).normal_(generator=self._generator)

    def exponential(self, rows: int, d: int) -> Tensor:
        return self._empty(rows, d).exponential_(generator=self._generator)

    def grid(self, rows: int, d: int) -> Tensor:
        return self._empty(rows, d).random_(0, GRID, generator=self._generator)

    def _empty(self, rows: int, d: int) -> Tensor:
        return torch.empty(rows, d, dtype=torch.float32, device=self._device)
