"""The Lagrangian dual of the f-divergence relaxation (Dvijotham et al., 2020), solved by steps.

Let phi be +1 on the top class, -1 on a rival and 0 elsewhere. For any s > 0 and any k, phi keeps a
positive mean under every distribution whose divergence from the noise is below

    B(k, s) = k - E f*(k - s phi).

B is concave and does not involve eps, so one ascent serves every radius, and stopping it early
loses radius, never soundness. With f(u) = (u^a - a u + a - 1)/(a (a - 1)), order a = 1 is KL.
"""

import numpy as np

from raycert.maths.measures import Measure
from raycert.maths.numerics import Floats, floats

_PHI = np.array([[1.0], [-1.0], [0.0]])


def dual_radius(
    order: float, steps: int, measure: Measure, d: int, q: float, p_a: Floats, p_b: Floats
) -> Floats:
    """Return the radius proved by the best dual point met in this many damped Newton steps."""
    budget = _ascend(order, steps, np.array([p_a, p_b, np.maximum(1 - p_a - p_b, 0)]))
    if order > 1:  # from the f-divergence to the Renyi divergence
        budget = np.log1p(order * (order - 1) * budget) / (order - 1)
    radii = np.zeros_like(budget)
    radii[budget > 0] = measure.renyi_radius(d, q, floats(order), budget[budget > 0])
    return radii


def _ascend(order: float, steps: int, masses: Floats) -> Floats:
    point, best = np.zeros((2, masses.shape[1])), np.zeros(masses.shape[1])
    _, direction = _evaluate(order, masses, point)
    for _ in range(steps):
        trial = point + direction
        value, onward = _evaluate(order, masses, trial)
        better = (value > best) & (trial[1] > 0) & np.isfinite(value)
        point, best = np.where(better, trial, point), np.where(better, value, best)
        direction = np.where(better, onward, direction / 2)
    return best


def _evaluate(order: float, masses: Floats, point: Floats) -> tuple[Floats, Floats]:
    """Return B at `point`, from below, and the Newton step from there."""
    k, s = point
    with np.errstate(all="ignore"):  # a step too far gives inf or NaN, and is not taken
        conjugate, slope, bend = masses * _conjugate(order, k - s * _PHI)
        error = 1e-14 * (np.abs(k) + np.abs(conjugate).sum(0) + (np.abs(k) + s) * slope.sum(0))
        by_k, by_s = 1 - slope.sum(0), slope[0] - slope[1]
        kk, ks, ss = bend.sum(0), bend[1] - bend[0], bend[0] + bend[1]
        step = np.array([ss * by_k - ks * by_s, kk * by_s - ks * by_k]) / (kk * ss - ks**2)
        return k - conjugate.sum(0) - error, step * _damping(order, k - s * _PHI, step)


def _damping(order: float, y: Floats, step: Floats) -> Floats:
    """Shorten a step along which f* steepens, as below order 2, where Newton would overshoot."""
    rise = (step[0] - step[1] * _PHI) / np.maximum(1 + (order - 1) * y, 1)
    steepening = np.maximum((2 - order) * np.maximum(rise.max(0), 0), 1e-100)
    return floats(np.log1p(steepening) / steepening)


def _conjugate(order: float, y: Floats) -> Floats:
    """Return f*(y) and its first two derivatives, the last kept positive for Newton's sake."""
    log_ratio = y if order == 1 else np.log1p(np.maximum((order - 1) * y, -1)) / (order - 1)
    bend = np.exp((2 - order) * np.where(np.isfinite(log_ratio), log_ratio, 0))
    return np.array([np.expm1(order * log_ratio) / order, np.exp(log_ratio), bend])
