"""A measure's noise on the free features alone, stretched by each one's unit."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raycert.errors import InputError
from raycert.sampling.perturbations import Perturbation
from raycert.sampling.streams import Stream
from raycert.work import Piece


class InUnits(Perturbation):
    """Inputs are whole and raw, and noise has a value for each free feature, in its unit.

    `inner` is the measure's own perturbation in as many dimensions as there are free features.
    """

    def __init__(self, inner: Perturbation, units: tuple[float, ...]) -> None:
        super().__init__(inner.measure, len(units), inner.device)
        self.same_on_every_device = inner.same_on_every_device
        self._inner = inner
        self._free_on_host = np.flatnonzero(units)
        self._units_on_host = np.array(units)[self._free_on_host]
        self._free = torch.tensor(self._free_on_host, device=self.device)
        self._units = torch.tensor(self._units_on_host, dtype=torch.float32, device=self.device)
        self._is_stretched = bool((self._units_on_host != 1).any())
        assert not (self._is_stretched and self.measure.levels), "units would leave the grid"

    def stream(self, purpose: str, seed: int) -> Stream:
        return self._inner.stream(purpose, seed)

    def draw(self, stream: Stream, rows: int) -> Tensor:
        return self._stretched(self._inner.draw(stream, rows))

    def block(self, stream: Stream, block: Piece) -> Tensor:
        if self.measure.exhaustive:  # its draws are numbered, and owe nothing to their block
            return self._inner.block(stream, block)
        return super().block(stream, block)  # whose size follows the whole input's

    def apply(self, x: Tensor, noise: Tensor, out: Tensor | None = None) -> Tensor:
        if len(self._free) == self.d:
            return self._inner.apply(x, noise, out)
        noisy = self._inner.apply(x[..., self._free], noise)
        whole = x.expand(len(noise), self.d)
        out = whole.clone() if out is None else out.copy_(whole)
        return out.index_copy_(1, self._free, noisy)

    def on_grid(self, x: Tensor) -> Tensor:
        return x.index_copy(-1, self._free, self._inner.on_grid(x[..., self._free]))

    def check(self, x: NDArray[np.float32]) -> None:
        values = x.reshape(-1)[self._free_on_host]
        if self.measure.levels:
            self._inner.check(values)
            return
        deviations = self.measure.std(self._inner.d) * self._units_on_host
        if (is_lost := self.is_lost_in_rounding(values, deviations)).any():
            at = is_lost.argmax()
            raise InputError(
                f"float32 cannot resolve noise of deviation {deviations[at]:.3g} beside the value "
                f"{values[at]:.6g} of feature {self._free_on_host[at]} (counted from 0): give it a "
                "larger unit, add it to 'fixed', or centre it"
            )

    @property
    def safe_size(self) -> Tensor:
        sizes = torch.full((self.d,), math.inf, device=self.device)
        return sizes.index_copy_(0, self._free, self._inner.safe_size * self._units)

    def _stretched(self, noise: Tensor) -> Tensor:
        return noise.mul_(self._units) if self._is_stretched else noise
