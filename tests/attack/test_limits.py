"""Candidates keep to the bounds, the grid and the open ball, and are as good as those allow."""

import math

import numpy as np
import pytest
import torch
from scipy import optimize

from raycert.attack.limits import Limits

NORMS = [1, 1.5, 2, 40, math.inf]
FAR = torch.tensor(1e3)


def case(seed, d=20):
    generator = torch.Generator().manual_seed(seed)
    x = torch.randint(-30, 286, (d,), generator=generator).clamp(0, 255) / 255
    return x, torch.randn(d, generator=generator)


@pytest.mark.parametrize("q", NORMS)
@pytest.mark.parametrize("levels", [None, 255])
@pytest.mark.parametrize("bounds", [(0, 1), (-0.101, 1.303), (-math.inf, math.inf)])
def test_a_candidate_is_allowed(q, levels, bounds):
    limits = Limits(*bounds, levels)
    for seed, radius in enumerate([1e-9, 1 / 255, 2 / 255, 5 / 255, 0.2, 1, 3, 50, 1e15]):
        x, gradient = case(seed)
        found = limits.moved(x, limits.steepest(x, gradient, radius, q), radius, q, FAR).double()
        assert bounds[0] <= found.min() <= found.max() <= bounds[1]
        step = found - x.double()
        if levels:
            assert torch.equal((found * 255).round().div(255).float(), found.float())
            step = (step * 255).round() / 255
        assert np.linalg.norm(step / radius, q) < 1


@pytest.mark.parametrize("q", [1, 1.5, 2, math.inf])
@pytest.mark.parametrize("radius", [0.1, 0.7, 3])
def test_no_step_within_the_bounds_is_steeper(q, radius):
    x, gradient = case(1, d=8)
    found = radius * Limits(0, 1).steepest(x, gradient, radius, q)
    room = torch.where(gradient > 0, 1 - x, x).clamp(max=radius).double().numpy()
    gains = gradient.abs().double().numpy()
    ball = {"type": "ineq", "fun": lambda sizes: 1 - (np.abs(sizes / radius) ** q).sum()}
    best = optimize.minimize(
        lambda sizes: -gains @ sizes,
        room / 20,
        bounds=[(0, most) for most in room],
        constraints=[] if q == math.inf else [ball],
        tol=1e-10,
    )
    assert float(found @ gradient.double()) == pytest.approx(-best.fun, rel=1e-4)


@pytest.mark.parametrize(
    ("q", "radius", "most"), [(1, 400, 399), (1, 7.5, 7), (math.inf, 3, 2), (2, 3, math.sqrt(8))]
)
def test_rounding_to_the_grid_wastes_no_step(q, radius, most):
    x = torch.full((50,), 128 / 255)
    found = Limits(0, 1, 255).moved(x, torch.linspace(1, 1.1, 50), radius / 255, q, FAR)
    assert np.linalg.norm(((found - x) * 255).round(), q) == pytest.approx(most)
