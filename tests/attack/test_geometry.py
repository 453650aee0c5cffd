import math

import mpmath
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from raycert.attack.geometry import length, moved, steepest

NORMS = [1, 1.0001, 1.5, 2, 3, 1000, math.inf]


def exact_distance(a, b, q):
    with mpmath.workdps(60):
        gaps = [mpmath.mpf(u) - mpmath.mpf(v) for u, v in zip(a.tolist(), b.tolist(), strict=True)]
        if q == math.inf:
            return max(map(abs, gaps))
        return sum(abs(gap) ** q for gap in gaps) ** (1 / mpmath.mpf(q))


@given(st.sampled_from(NORMS), st.integers(1, 30), st.floats(-9, 3), st.integers(0, 10**6))
def test_a_moved_input_is_strictly_inside_the_radius(q, d, exponent, seed):
    generator, radius = torch.Generator().manual_seed(seed), 10**exponent
    x, direction = torch.rand(d, generator=generator), torch.randn(d, generator=generator)
    found = moved(x, direction, radius, q)
    assert found.dtype == torch.float32
    # Rounding costs at most one float32 step in each coordinate.
    assert radius * (1 - 1e-6) - d * 2.0**-23 <= exact_distance(found, x, q) < radius


def test_a_radius_that_float32_holds_exactly_is_not_reached():
    x = torch.full((4,), 0.5)
    assert moved(x, torch.ones(4), 0.25, math.inf).tolist() == [0.75 - 2**-24] * 4


@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
@pytest.mark.parametrize("q", NORMS)
def test_the_steepest_direction_gains_the_dual_norm(q, size):
    gradient = size * torch.randn(50, generator=torch.Generator().manual_seed(0))
    dual = {1: math.inf, math.inf: 1}.get(q) or q / (q - 1)
    direction = steepest(gradient, q)
    assert length(direction, q) == pytest.approx(1, rel=1e-5)
    gain = float(direction.double() @ gradient.double())
    assert gain == pytest.approx(float(exact_distance(gradient, 0 * gradient, dual)), rel=1e-4)


@pytest.mark.parametrize("q", NORMS)
def test_no_gradient_moves_nothing(q):
    x = torch.rand(5)
    assert torch.equal(moved(x, steepest(torch.zeros(5), q), 1.0, q), x)
