"""What an attacker must keep to besides a norm: bounds, fixed features, and the noise's grid."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from raycert.attack import geometry

_SLACK = 1e-6  # in steps of the grid: a bound this near to one of its points counts as on it


@dataclass(frozen=True)
class Limits:
    """Inputs and bounds are raw values. Directions, gradients and radii are in units."""

    low: float = -math.inf
    high: float = math.inf
    levels: int | None = None
    units: Tensor | float = 1.0  # in float64, with 0 for a fixed feature

    def stretched(self, x: Tensor, direction: Tensor, radius: float, q: float) -> Tensor:
        """`direction` at length 1, or as near as x + radius * direction can stay within bounds."""
        return geometry.unit_within(direction, self._room(x, direction) / radius, q)

    def steepest(self, x: Tensor, gradient: Tensor, radius: float, q: float) -> Tensor:
        """The direction of that kind with the largest inner product with `gradient`."""
        return geometry.steepest_within(gradient, self._room(x, gradient) / radius, q)

    def moved(self, x: Tensor, direction: Tensor, radius: float, q: float, reach: Tensor) -> Tensor:
        """An allowed input towards `direction`, inside the open ball and no larger than `reach`."""
        direction = self.stretched(x, direction, radius, q)
        distance = radius * min(geometry.length(direction, q), 1)
        target = geometry.moved(x, direction, distance, q, self._divisors(x)).clamp(-reach, reach)
        if self.levels is None:
            return target
        start = (x.double() * self.levels).round()
        wanted = target.double() * self.levels - start
        room = (self._room(start / self.levels, wanted) * self.levels + _SLACK).floor()
        steps = geometry.whole_steps(wanted.clamp(-room, room), radius * self.levels, q)
        # A fixed feature need not lie on the grid.
        return ((start + steps) / self.levels).float().where(self._is_free(x), x)

    def _room(self, x: Tensor, direction: Tensor) -> Tensor:
        """How many units each value can move, the way that `direction` points."""
        x = x.double()
        room = torch.where(direction > 0, self.high - x, x - self.low).clamp(min=0)
        return (room / self._divisors(x)).where(self._is_free(x), 0)

    def _is_free(self, x: Tensor) -> Tensor:
        return torch.as_tensor(self.units, device=x.device) > 0

    def _divisors(self, x: Tensor) -> Tensor:
        """The units, with 1 for a fixed feature, which does not move."""
        return torch.as_tensor(self.units, device=x.device).where(self._is_free(x), 1)
