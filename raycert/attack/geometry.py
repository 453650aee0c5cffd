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


def moved(x: Tensor, direction: Tensor, radius: float, q: float) -> Tensor:
    """A float32 input towards `direction`, just inside the open ball. `x` itself if none is."""
    exact = x.double()
    step = unit(direction.double(), q) * (radius * _MARGIN**2)
    rounded = (exact + step).float()
    rounded = rounded.where((rounded - exact).abs() <= step.abs(), rounded.nextafter(x))
    return rounded if length(rounded - exact, q) < radius * _MARGIN else x
