"""Moving inside an l_q ball, for any q from 1 to infinity."""

import math

import torch
from torch import Tensor

_MARGIN = 1 - 1e-9  # far above the error of a float64 norm


def length(vector: Tensor, q: float) -> float:
    """The l_q norm, in float64. Scaled first, since a large q would overflow or underflow."""
    wide = vector.double()
    peak = float(wide.abs().max())
    return peak and peak * float(torch.linalg.vector_norm(wide / peak, q))


def unit(vector: Tensor, q: float) -> Tensor:
    """The vector, projected along its ray onto the unit sphere. Zero stays zero."""
    return vector / (length(vector, q) or 1)


def steepest(gradient: Tensor, q: float) -> Tensor:
    """The unit vector with the largest inner product with `gradient`: equality in Hölder."""
    sizes = gradient.abs() / (length(gradient, math.inf) or 1)
    return unit(gradient.sign() * sizes ** (1 / (q - 1) if q > 1 else math.inf), q)


def moved(
    x: Tensor, direction: Tensor, radius: float, q: float, units: Tensor | float = 1.0
) -> Tensor:
    """A float32 input towards `direction`, just inside the open ball. `x` itself if none is.

    The direction and the ball are in `units`, which are positive.
    """
    exact = x.double()
    step = unit(direction.double(), q) * (radius * _MARGIN**2) * units
    rounded = (exact + step).float()
    rounded = rounded.where((rounded - exact).abs() <= step.abs(), rounded.nextafter(x))
    return rounded if length((rounded - exact) / units, q) < radius * _MARGIN else x


def unit_within(vector: Tensor, room: Tensor, q: float) -> Tensor:
    """As `unit` in float64, but a value stops at its `room`, and leaves the rest to others."""
    sizes, is_full = vector.double().abs(), torch.zeros_like(vector, dtype=torch.bool)
    while True:
        spent = min(length(room.where(is_full, 0), q), 1) ** q
        found = room.where(is_full, unit(sizes * ~is_full, q) * (1 - spent) ** (1 / q))
        if not (found > room).any():
            return found * vector.sign()
        is_full |= found > room


def steepest_within(gradient: Tensor, room: Tensor, q: float) -> Tensor:
    """As `steepest` in float64, where no value may pass its `room`."""
    if q > 1:
        return unit_within(steepest(gradient.double(), q), room, q)
    # In l1 the steepest value takes all the room that it has, then the next does, and so on.
    order = gradient.abs().flatten().argsort(descending=True)
    rooms = room.flatten()[order].clamp(max=1)
    left = (1 - (rooms.cumsum(0) - rooms)).clamp(min=0)
    return rooms.minimum(left)[order.argsort()].view_as(gradient) * gradient.sign()


def whole_steps(wanted: Tensor, radius: float, q: float) -> Tensor:
    """Whole numbers beside `wanted`, strictly within `radius`. The nearest are rounded up first."""
    limit, sizes = radius * _MARGIN, wanted.abs().flatten()
    down = (sizes * min(1, limit * _MARGIN / (length(sizes, q) or 1))).floor()
    can_rise = (down < sizes) & (down + 1 < limit)
    order = (sizes - down).where(can_rise, -1).argsort(descending=True)[: int(can_rise.sum())]
    # Each value's share of the ball is (value / limit)^q, and the shares must stay under 1.
    costs = ((down[order] + 1) / limit) ** q - (down[order] / limit) ** q
    down[order[((down / limit) ** q).sum() + costs.cumsum(0) < 1]] += 1
    return down.view_as(wanted) * wanted.sign()
