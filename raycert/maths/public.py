"""The mathematics that `raycert` exports. Every argument is checked here, and only here.

Arguments typed `ArrayLike` broadcast together, and the result is an array of their common shape.
"""

import math
from collections.abc import Collection
from functools import partial
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from raycert.errors import InputError
from raycert.maths.certificates import CERTIFICATES, apply_theorem, radius
from raycert.maths.dual import dual_radius
from raycert.maths.measures import ADDITIVE_MEASURES, Measure, Uniform
from raycert.maths.norms import norm_ratio
from raycert.maths.numerics import Floats, floats, round_up

__all__ = [
    "certification_objective",
    "certified_radius",
    "divergence_dual_radius",
    "lagrangian",
    "total_variation",
    "wasserstein_radius",
]


def certified_radius(
    measure: str,
    *,
    scale: float,
    d: int,
    q: float,
    p_lower: ArrayLike,
    p_upper: ArrayLike | None = None,
    certificate: str = "neyman_pearson",
    width: float | None = None,
) -> Floats:
    """Return a radius strictly inside which no l_q attack changes the smoothed prediction.

    It holds if, under this noise in d dimensions, the predicted class has probability at least
    `p_lower` and each other class at most `p_upper` (by default 1 - p_lower). It is rounded down,
    and is 0 where nothing is certified.

    With `width`, the radius holds only for attacks that stay within the data's bounds, which are
    that wide. This changes l_1 radii alone, and never lowers one.
    """
    certificate = _choice("certificate", certificate, CERTIFICATES)
    noise, (d, q) = _measure(measure, scale), _d_and_q(d, q)
    if width is not None and (width := _number("width", width, 0)) == 0:
        raise InputError("width must be above 0: give the upper bound minus the lower one")
    return radius(certificate, noise, d, q, *_bounds(p_lower, p_upper), width=width)


def total_variation(measure: str, *, scale: float, d: int, q: float, eps: ArrayLike) -> Floats:
    """Return xi, which no shift of l_q length eps exceeds in total variation. It is rounded up."""
    return _measure(measure, scale).total_variation(*_d_and_q(d, q), _numbers("eps", eps, 0))


def wasserstein_radius(*, d: int, q: float, eps: ArrayLike, ground_q: float = 2.0) -> Floats:
    """Return delta, which no shift of l_q length eps exceeds in any Wasserstein distance W_p.

    Transport is measured in the norm `ground_q`. The result is rounded up, and holds for any noise.
    """
    factor = norm_ratio(*_d_and_q(d, q), _number("ground_q", ground_q, 1, finite=False))
    return round_up(factor * _numbers("eps", eps, 0))


def lagrangian(
    values: ArrayLike,
    masses: ArrayLike,
    cost: ArrayLike,
    *,
    delta: float,
    xi: float,
    lam: float,
    eta: float,
) -> float:
    """Return a lower bound on the mean of `values` under any distribution close to `masses`.

    The space has m points, and `cost` is the m by m matrix of their distances. Close means within
    `delta` in W_1 and within `xi` in total variation. Any multipliers lam, eta >= 0 give a bound,
    and the best give the minimum itself.
    """
    values = _numbers("values", values, -1, 1)
    masses, cost = _numbers("masses", masses, 0, 1), _numbers("cost", cost, 0)
    if values.ndim != 1 or masses.shape != values.shape or cost.shape != values.shape * 2:
        raise InputError(
            "values, masses and cost must have shapes (m,), (m,) and (m, m), "
            f"not {values.shape}, {masses.shape} and {cost.shape}"
        )
    if not math.isclose(masses.sum(), 1):
        raise InputError(f"masses must sum to 1, not {masses.sum()}")
    if cost.diagonal().any() or not np.isfinite(cost).all():
        raise InputError("cost must hold finite distances, with 0 from each point to itself")
    delta, xi = _number("delta", delta, 0), _number("xi", xi, 0)
    lam, eta = _number("lam", lam, 0), _number("eta", eta, 0)
    # Each point's mass goes where that is cheapest, at lam per unit of distance and eta per move.
    price = values + lam * cost + eta * (1 - np.eye(values.size))
    return math.fsum(masses * price.min(axis=1)) - lam * delta - eta * xi


def certification_objective(
    measure: str, *, scale: float, d: int, q: float, eps: ArrayLike, mean: ArrayLike
) -> Floats:
    """Return E f - 2 xi(eps), the objective in Table 1 of Kou et al. Above 0, eps is certified.

    `mean` is a lower bound on E f for a classifier f with values in [-1, 1], such as
    p_lower - p_upper. The result is NaN where eps breaks the table's prerequisite.
    """
    eps, mean = _broadcast(eps=_numbers("eps", eps, 0), mean=_numbers("mean", mean, -1, 1))
    noise, (d, q) = _measure(measure, scale), _d_and_q(d, q)
    limit = noise.diameter(d, q) if isinstance(noise, Uniform) else math.inf
    return floats(np.where(eps <= limit, mean - 2 * noise.total_variation(d, q, eps), np.nan))


def divergence_dual_radius(
    measure: str,
    *,
    scale: float,
    d: int,
    q: float,
    p_lower: ArrayLike,
    p_upper: ArrayLike | None = None,
    steps: int,
    order: float = 1.0,
) -> Floats:
    """Return the radius that the f-divergence dual of Dvijotham et al. proves in `steps` steps.

    It is sound after any number of steps, and rises to the closed form for the Renyi divergence of
    this `order`. Order 1 is KL. The other arguments are those of `certified_radius`.
    """
    theorem = partial(dual_radius, _number("order", order, 1), _integer("steps", steps, 0))
    noise, (d, q) = _measure(measure, scale), _d_and_q(d, q)
    return apply_theorem(theorem, noise, d, q, *_bounds(p_lower, p_upper))


def _choice(kind: str, name: object, choices: Collection[str]) -> str:
    if not isinstance(name, str) or name.lower() not in choices:
        raise InputError(f"unknown {kind} {name!r}: choose from {', '.join(choices)}")
    return name.lower()


def _measure(name: str, scale: float) -> Measure:
    kind = ADDITIVE_MEASURES[_choice("measure", name, ADDITIVE_MEASURES)]
    if _number("scale", scale, 0) == 0:
        raise InputError("scale must be above 0: without noise nothing can be certified")
    return kind(float(scale))


def _d_and_q(d: int, q: float) -> tuple[int, float]:
    return _integer("d", d, 1), _number("q", q, 1, finite=False)


def _bounds(p_lower: ArrayLike, p_upper: ArrayLike | None) -> tuple[Floats, Floats | None]:
    p_lower = _numbers("p_lower", p_lower, 0, 1)
    if p_upper is None:
        return p_lower, None
    p_a, p_b = _broadcast(p_lower=p_lower, p_upper=_numbers("p_upper", p_upper, 0, 1))
    if (p_a + p_b > 1 + 1e-15).any():
        raise InputError(
            "p_lower + p_upper must be at most 1: pass min(p_upper, 1 - p_lower), "
            "or leave p_upper out"
        )
    return p_a, p_b


def _integer(name: str, value: object, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be an integer of at least {least}, not {value!r}")
    return int(value)


def _number(name: str, value: object, least: float, *, finite: bool = True) -> float:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not number >= least or (finite and number == math.inf):
        kind = f"a finite number of at least {least}" if finite else f"a number from {least} to inf"
        raise InputError(f"{name} must be {kind}, not {value!r}")
    return number


def _numbers(name: str, values: ArrayLike, least: float, most: float = math.inf) -> Floats:
    try:
        array = floats(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a number or an array of numbers ({error})") from None
    outside = ~((array >= least) & (array <= most))
    if outside.any():
        raise InputError(f"{name} must be from {least} to {most}, not {array[outside][0]}")
    return array


def _broadcast(**arrays: Floats) -> tuple[Floats, ...]:
    try:
        return tuple(np.broadcast_arrays(*arrays.values()))
    except ValueError:
        shapes = " and ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"the shapes of {shapes} must broadcast together") from None
