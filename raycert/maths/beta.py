"""Quantiles of the beta distribution, each checked against the distribution function.

SciPy's inverse cannot be trusted alone: in 1.17, with one parameter at 1000 and the other large, it
errs in either direction, by 0.2% at 1e8 and without limit at 1e9. Its forward function stays
within 1e-10, so the inverse serves only as a guess.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from raycert.maths.numerics import Bools, Floats, bisect, floats


def quantile_below(a: ArrayLike, b: ArrayLike, tail: Floats) -> Floats:
    """Return the x, approached from below, under which Beta(a, b) has mass `tail`."""
    guess = special.betaincinv(a, b, tail)
    return _bracket(lambda x, a, b, tail: special.betainc(a, b, x) > tail, guess, a, b, tail)[0]


def quantile_above(a: ArrayLike, b: ArrayLike, tail: Floats) -> Floats:
    """Return the x, approached from above, over which Beta(a, b) has mass `tail`."""
    guess = special.betainccinv(a, b, tail)
    return _bracket(lambda x, a, b, tail: special.betaincc(a, b, x) <= tail, guess, a, b, tail)[1]


def _bracket(
    is_past: Callable[..., Bools], guess: Floats, *arguments: ArrayLike
) -> tuple[Floats, Floats]:
    width = 1e-11 * np.minimum(guess, 1 - guess) + 2 * np.spacing(guess)
    low, high = np.maximum(guess - width, 0), np.minimum(guess + width, 1)
    missed = is_past(low, *arguments) | ~is_past(high, *arguments)
    if missed.any():
        rest = [np.broadcast_to(floats(each), missed.shape)[missed] for each in arguments]
        ends = np.zeros(missed.sum()), np.ones(missed.sum())
        low[missed], high[missed] = bisect(lambda x: is_past(x, *rest), *ends)
    return low, high
