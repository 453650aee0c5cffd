"""The relaxation of Kou, Zheng and Wang (2022) to Wasserstein and total-variation balls."""

import math

import numpy as np

from raycert.maths.measures import Measure, Uniform
from raycert.maths.numerics import Floats, floats


def lagrangian(
    values: Floats, masses: Floats, cost: Floats, delta: float, xi: float, lam: float, eta: float
) -> float:
    """Return a lower bound on the mean of `values` over {W_1 <= delta} and {TV <= xi}.

    Each point's mass goes where that is cheapest, paying `lam` per unit of distance and `eta` for
    moving at all.
    """
    price = values + lam * cost + eta * (1 - np.eye(values.size))
    return math.fsum(masses * price.min(axis=1)) - lam * delta - eta * xi


def objective(measure: Measure, d: int, q: float, eps: Floats, mean: Floats) -> Floats:
    """Return Table 1's E f - 2 xi, or NaN where eps is past the row's prerequisite."""
    limit = measure.diameter(d, q) if isinstance(measure, Uniform) else math.inf
    return floats(np.where(eps <= limit, mean - 2 * measure.total_variation(d, q, eps), np.nan))
