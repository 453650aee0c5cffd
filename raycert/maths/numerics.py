"""Directed rounding, and the one-dimensional searches that the theorems and bounds need."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

# The formulas err by under 1e-13, up or down. Moving a result by this much puts it on a known side.
_MARGIN = 1e-12


def floats(values: ArrayLike) -> Floats:
    return np.asarray(values, dtype=np.float64)


def round_down(values: ArrayLike) -> Floats:
    """Move non-negative results below anything that their rounding errors could hide."""
    return floats(floats(values) * (1 - _MARGIN))


def round_up(values: ArrayLike) -> Floats:
    """Move non-negative results above anything that their rounding errors could hide."""
    return floats(floats(values) * (1 + _MARGIN))


def complement(p: ArrayLike) -> Floats:
    """Return the smallest double that is at least 1 - p."""
    rest = 1 - floats(p)
    was_rounded_down = 1 - rest > floats(p)  # if the first subtraction rounds, this one is exact
    return np.where(was_rounded_down, np.nextafter(rest, 1), rest)


def on_distinct(function: Callable[..., Floats], *arrays: ArrayLike) -> Floats:
    """Broadcast `arrays`, and evaluate an elementwise `function` once per distinct combination."""
    grids = np.broadcast_arrays(*(floats(array) for array in arrays))
    rows = np.array([grid.ravel() for grid in grids])
    order = np.lexsort(rows)
    rows = rows[:, order]
    is_new = np.ones(order.size, dtype=bool)
    is_new[1:] = (rows[:, 1:] != rows[:, :-1]).any(axis=0)
    result = np.empty(order.size)
    result[order] = function(*rows[:, is_new])[np.cumsum(is_new) - 1]
    return result.reshape(grids[0].shape)


def bisect(is_past: Callable[[Floats], Bools], low: Floats, high: Floats) -> tuple[Floats, Floats]:
    """Narrow each bracket to the point where `is_past` turns true, and return both of its ends."""
    for _ in range(64):
        middle = (low + high) / 2
        past = is_past(middle)
        low, high = np.where(past, low, middle), np.where(past, middle, high)
    return low, high


def maximum_of(function: Callable[[Floats], Floats], low: Floats, high: Floats) -> Floats:
    """Return the largest value met by a golden-section search, which is never above the maximum."""
    ratio = (math.sqrt(5) - 1) / 2
    best_at = low + ratio * (high - low)
    best = function(best_at)
    for _ in range(28):
        probe = low + high - best_at
        value = function(probe)
        better = value > best
        worse_at = np.where(better, best_at, probe)
        best_at, best = np.where(better, probe, best_at), np.where(better, value, best)
        low = np.where(worse_at < best_at, worse_at, low)
        high = np.where(worse_at < best_at, high, worse_at)
    return best


def beta_quantile_below(a: ArrayLike, b: ArrayLike, tail: Floats) -> Floats:
    """Return the x, approached from below, under which Beta(a, b) has mass `tail`."""
    guess = special.betaincinv(a, b, tail)
    return _bracket(lambda x, a, b, tail: special.betainc(a, b, x) > tail, guess, a, b, tail)[0]


def beta_quantile_above(a: ArrayLike, b: ArrayLike, tail: Floats) -> Floats:
    """Return the x, approached from above, over which Beta(a, b) has mass `tail`."""
    guess = special.betainccinv(a, b, tail)
    return _bracket(lambda x, a, b, tail: special.betaincc(a, b, x) <= tail, guess, a, b, tail)[1]


def _bracket(
    is_past: Callable[..., Bools], guess: Floats, *arguments: ArrayLike
) -> tuple[Floats, Floats]:
    """Return close points on both sides of a quantile, by bisection where the guess is wrong.

    SciPy 1.17's inverse errs by 0.2% at Beta(1000, 1e8). Its forward function stays within 1e-10.
    """
    width = 1e-11 * np.minimum(guess, 1 - guess) + 2 * np.spacing(guess)
    low, high = np.maximum(guess - width, 0), np.minimum(guess + width, 1)
    missed = is_past(low, *arguments) | ~is_past(high, *arguments)
    if missed.any():
        rest = [np.broadcast_to(floats(each), missed.shape)[missed] for each in arguments]
        ends = np.zeros(missed.sum()), np.ones(missed.sum())
        low[missed], high[missed] = bisect(lambda x: is_past(x, *rest), *ends)
    return low, high
