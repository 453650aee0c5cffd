"""Clopper-Pearson bounds on class probabilities, for a number of draws fixed in advance."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from raycert.maths import numerics
from raycert.maths.numerics import Bools, Floats, complement, floats
from raycert.maths.remembered import Remembered

Bound = Literal["one_class", "two_class"]

# The share of alpha that is used. The rest covers the error of a binomial tail, up to n = 1e9.
_USABLE_SHARE = 1 - 1e-10


def lower(k: ArrayLike, n: ArrayLike, alpha: ArrayLike) -> Floats:
    """Bound p from below, wrongly with probability at most alpha, if k is Binomial(n, p)."""
    return _remembered_lower(k, n, alpha)


def upper(k: ArrayLike, n: ArrayLike, alpha: ArrayLike) -> Floats:
    """Bound p from above, wrongly with probability at most alpha, if k is Binomial(n, p)."""
    return _remembered_upper(k, n, alpha)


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
    return np.asarray((top > rival) & (p_value <= alpha * _USABLE_SHARE))


def _lower(k: Floats, n: Floats, alpha: Floats) -> Floats:
    quantile = numerics.beta_quantile_below(np.maximum(k, 1), n - k + 1, alpha * _USABLE_SHARE)
    return np.where(k > 0, quantile, 0.0)


def _upper(k: Floats, n: Floats, alpha: Floats) -> Floats:
    quantile = numerics.beta_quantile_above(k + 1, np.maximum(n - k, 1), alpha * _USABLE_SHARE)
    return np.where(k < n, quantile, 1.0)


_remembered_lower, _remembered_upper = Remembered(_lower), Remembered(_upper)
