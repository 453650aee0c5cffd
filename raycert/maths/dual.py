"""The Lagrangian dual of the f-divergence relaxation (Dvijotham et al., 2020), solved by steps.

Give the top class a price y_a, a rival a price y_b > y_a, and all other classes their mean. The top
class stays ahead under every distribution whose f-divergence from the noise is below

    B(y_a, y_b) = (y_a + y_b)/2 - E f*(price).

B is concave and does not involve eps, so one ascent serves every radius, and stopping it early
loses radius, never soundness. With f(u) = (u^a - a u + a - 1)/(a (a - 1)), order a = 1 is KL.
"""

import numpy as np

from raycert.maths.measures import Measure
from raycert.maths.numerics import Floats, floats


def dual_radius(
    order: float, steps: int, measure: Measure, d: int, q: float, p_a: Floats, p_b: Floats
) -> Floats:
    """Return the radius proved by the best dual point met in this many damped Newton steps."""
    # With no mass on a rival, B has no maximum to step towards.
    p_a, p_b = np.minimum(p_a, 1 - 1e-14), np.maximum(p_b, 1e-14)
    budget = _ascend(order, steps, np.array([p_a, p_b, np.maximum(1 - p_a - p_b, 0)]))
    if order > 1:  # from the f-divergence to the Renyi divergence
        budget = np.log1p(order * (order - 1) * budget) / (order - 1)
    radii = np.zeros_like(budget)
    radii[budget > 0] = measure.renyi_radius(d, q, floats(order), budget[budget > 0])
    return radii


def _ascend(order: float, steps: int, masses: Floats) -> Floats:
    prices, best = np.zeros((2, masses.shape[1])), np.zeros(masses.shape[1])
    _, direction = _evaluate(order, masses, prices)
    for _ in range(steps):
        trial = prices + direction
        value, onward = _evaluate(order, masses, trial)
        better = (value > best) & (trial[1] > trial[0]) & np.isfinite(value)
        prices, best = np.where(better, trial, prices), np.where(better, value, best)
        direction = np.where(better, onward, direction / 2)
    return best


def _evaluate(order: float, masses: Floats, prices: Floats) -> tuple[Floats, Floats]:
    """Return B at `prices`, from below, and the next step. A step too far gives NaN or inf."""
    y = np.array([*prices, prices.mean(axis=0)])
    with np.errstate(all="ignore"):
        # The log of the likelihood ratio that each price buys: f*' is its exponential.
        log_ratio = y if order == 1 else np.log1p((order - 1) * y) / (order - 1)
        conjugate = masses * np.expm1(order * log_ratio) / order
        slope, bend = masses * np.exp(log_ratio), masses * np.exp((2 - order) * log_ratio)
        error = 1e-14 * np.abs(y * (1 + slope) * (1 + np.abs(order * log_ratio))).sum(axis=0)
        step = _newton_step(0.5 - slope[:2] - slope[2] / 2, bend[:2], bend[2] / 4)
        return y[2] - conjugate.sum(axis=0) - error, step * _damping(order, prices, step)


def _newton_step(gradient: Floats, own: Floats, shared: Floats) -> Floats:
    """Solve with the 2 by 2 Hessian that has `shared` everywhere, plus `own` on its diagonal."""
    determinant = own[0] * own[1] + shared * (own[0] + own[1])
    return floats((own[::-1] * gradient + shared * (gradient - gradient[::-1])) / determinant)


def _damping(order: float, prices: Floats, step: Floats) -> Floats:
    """Shorten a step along which f* steepens, because there Newton's method overshoots."""
    steepening = ((2 - order) * step / (1 + (order - 1) * prices)).max(axis=0, initial=1e-100)
    return floats(np.log1p(steepening) / steepening)
