"""Renyi divergences of order 1 (which is KL) to infinity, in forms that do not cancel."""

import math

import numpy as np

from raycert.maths.numerics import Floats, floats


def renyi_budget(order: Floats, p_a: Floats, p_b: Floats) -> Floats:
    """Return the least divergence from the noise at which classes of mass p_a > p_b could tie.

    That is -log(1 - p_a - p_b + 2M), where M is their power mean of exponent 1 - order.
    """
    p_b = np.maximum(p_b, 1e-300)
    half_log_odds = np.log1p((p_a - p_b) / p_b) / 2
    excess = np.clip(order - 1, 1e-100, 1e100)  # the limits at both ends, to within rounding
    # 2M = (p_a + p_b) exp(-w)
    w = _log_cosh(half_log_odds) + _log_cosh(excess * half_log_odds) / excess
    gap = -(p_a + p_b) * np.expm1(-w)
    rest = np.maximum(1 - p_a - p_b, 0) + (p_a + p_b) * np.exp(-w)
    return np.where(gap < 0.5, -np.log1p(-np.minimum(gap, 0.5)), -np.log(rest))


def laplace_shift(order: Floats, budget: Floats) -> Floats:
    """Return the shift of a unit Laplace variable whose divergence is `budget`, from below."""
    excess = np.clip(order - 1, 1e-100, 1e100)
    shift = np.sqrt(2 * budget / (1 + excess)) + budget
    for _ in range(5):
        divergence, slope = _laplace_divergence(excess, shift)
        shift = shift - (divergence - budget) / slope
    # The divergence is convex and 0 at 0, so this chord is safe even if Newton has not converged.
    return floats(shift * np.minimum(1, budget / _laplace_divergence(excess, shift)[0]))


def _laplace_divergence(excess: Floats, shift: Floats) -> tuple[Floats, Floats]:
    """Return log((a e^((a-1)t) + (a-1) e^(-at))/(2a-1))/(a-1), a = 1 + excess, and its slope."""
    order, width = 1 + excess, 1 + 2 * excess
    growth, decay = excess * shift, np.expm1(-width * shift)
    # The linear terms of the two exponentials cancel exactly, so they are left out.
    bend = order * _exp_remainder(np.minimum(growth, 1)) + excess * _exp_remainder(-order * shift)
    log_moment = np.where(
        growth < 1, np.log1p(bend / width), growth + np.log1p(excess * decay / width)
    )
    return floats(log_moment / excess), floats(-order * decay / (width + excess * decay))


def _exp_remainder(x: Floats) -> Floats:
    """Return exp(x) - 1 - x."""
    small = np.clip(x, -0.05, 0.05)
    series = np.polyval([1 / math.factorial(k) for k in range(9, 1, -1)], small) * small**2
    return np.where(x == small, series, np.expm1(x) - x)


def _log_cosh(x: Floats) -> Floats:
    small = np.log1p(2 * np.sinh(np.minimum(x, 20) / 2) ** 2)
    return np.where(x < 20, small, x - math.log(2))
