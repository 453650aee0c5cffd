"""What exact noise and splitting noise share: they work on an input's whole numbers of steps."""

from abc import abstractmethod
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from raycert.maths import grid
from raycert.sampling.perturbations import Perturbation
from raycert.sampling.streams import Stream
from raycert.sampling.words import WordStream


class GridPerturbation(Perturbation):
    """Steps are counted in float32, which holds them exactly. Only the last division rounds."""

    same_on_every_device = True

    @abstractmethod
    def _noisy_steps(self, steps: Tensor, noise: Tensor, out: Tensor | None) -> Tensor:
        """What the model sees, times `levels`."""

    @property
    def levels(self) -> int:
        assert self.measure.levels is not None
        return self.measure.levels

    def steps(self, x: Tensor) -> Tensor:
        """The nearest point of the grid, times `levels`."""
        return (x.detach().float() * self.levels).round_()

    def on_grid(self, x: Tensor) -> Tensor:
        return self.steps(x).div_(self._divisor)

    def apply(self, x: Tensor, noise: Tensor, out: Tensor | None = None) -> Tensor:
        noisy = self._noisy_steps(self.steps(x), noise, out).div_(self._divisor)
        # Rounding has no gradient, so this adds a zero that has the gradient of `x`.
        return noisy.add_(x - x.detach()) if x.requires_grad else noisy

    def stream(self, purpose: str, seed: int) -> Stream:
        return WordStream(self._key(purpose, seed), self.device)

    def check(self, x: NDArray[np.float32]) -> None:
        grid.check(x, self.levels)

    @property
    def safe_size(self) -> float:
        return (grid.MOST_STEPS - 1) / self.levels

    @cached_property
    def _divisor(self) -> Tensor:
        # Given a plain number, a GPU multiplies by its reciprocal, and rounds unlike a CPU.
        return torch.full((), self.levels, dtype=torch.float32, device=self.device)
