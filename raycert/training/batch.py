"""What a loss is given in each step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from raycert.maths.measures import Measure
from raycert.sampling.noise import perturbed
from raycert.sweep.cells import rounded_std

Draw = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Batch:
    x: Tensor  # without noise, and not yet normalised
    y: Tensor
    progress: float  # the share of all steps that is done
    _measure: Measure
    _generator: torch.Generator

    def draw_noise(self) -> Draw:
        """A function that puts each row under noise of its own, and the same on every call."""
        seed = int(torch.randint(2**62, (), generator=self._generator))
        return partial(perturbed, measure=self._measure, seed=seed)

    @property
    def std(self) -> float:
        """Of the noise, in units."""
        return rounded_std(self._measure, self._measure.dimension(self.x[0].numel()))

    @property
    def units(self) -> Tensor:
        """The unit of each value of an example, with 0 for a fixed one."""
        if self._measure.units is None:
            return torch.ones_like(self.x[0])
        return self.x.new_tensor(self._measure.units).view_as(self.x[0])


Loss = Callable[[nn.Module, Batch], Tensor]


def log_probabilities(model: nn.Module, x: Tensor, noisy: Draw, copies: int) -> Tensor:
    """Of shape (example, class, copy). All copies pass together, and so share a batch norm."""
    logits: Tensor = model(noisy(torch.cat([x] * copies)))
    return torch.stack(logits.log_softmax(1).chunk(copies), dim=2)
