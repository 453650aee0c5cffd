"""From vote counts to bounds on class probabilities, for a number of draws fixed in advance."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from raycert.maths.numerics import Bools, Floats, complement, floats, on_distinct, round_up

Bound = Literal["one_class", "two_class"]


def lower(k: ArrayLike, n: ArrayLike, alpha: ArrayLike) -> Floats:
    """Return a bound that exceeds p with probability at most alpha, if k is Binomial(n, p)."""
    return on_distinct(_lower, k, n, alpha)


def upper(k: ArrayLike, n: ArrayLike, alpha: ArrayLike) -> Floats:
    """Return a bound that is under p with probability at most alpha, if k is Binomial(n, p)."""
    return on_distinct(_upper, k, n, alpha)


def fixed_bounds(
    top: ArrayLike, rival: ArrayLike, n: ArrayLike, alpha: ArrayLike, bound: Bound
) -> tuple[Floats, Floats]:
    """Bound one class from below and all others from above; all hold with probability 1 - alpha.

    `top` counts a class chosen before these n draws, and `rival` is the largest other count. The
    number of classes costs nothing: the true runner-up is one class, and has at most `rival` votes.
    """
    if bound == "one_class":
        p_lower = lower(top, n, alpha)
        return p_lower, complement(p_lower)
    half = floats(alpha) / 2
    p_lower = lower(top, n, half)
    return p_lower, np.minimum(complement(p_lower), upper(rival, n, half))


def predicts(top: ArrayLike, rival: ArrayLike, alpha: float) -> Bools:
    """Tell whether the most voted class is established: wrongly with probability at most alpha.

    This is PREDICT of Cohen et al. (2019), a two-sided sign test between the two largest counts.
    """
    top, rival = floats(top), floats(rival)
    p_value = 2 * special.betainc(top, rival + 1, 0.5)
    return np.asarray((top > rival) & (round_up(p_value) <= alpha))


def _lower(k: Floats, n: Floats, alpha: Floats) -> Floats:
    p = special.betaincinv(k, n - k + 1, alpha)
    return np.where(k > 0, np.nextafter(p - _error(p), 0), 0.0)


def _upper(k: Floats, n: Floats, alpha: Floats) -> Floats:
    p = special.betainccinv(k + 1, n - k, alpha)
    return np.where(k < n, np.nextafter(p + _error(p), 1), 1.0)


def _error(p: Floats) -> Floats:
    return floats(1e-10 * np.minimum(p, 1 - p))
