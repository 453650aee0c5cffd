"""Directed rounding, and the one-dimensional searches that the theorems need."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

# The formulas are within 1e-13 of the truth, in either direction. This margin picks the direction.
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
    # One of the two subtractions is always exact, so this sees which way the other was rounded.
    return np.where(1 - rest > floats(p), np.nextafter(rest, 1), rest)


def on_distinct(function: Callable[..., Floats], *arrays: ArrayLike) -> Floats:
    """Broadcast `arrays`, and evaluate an elementwise `function` once per distinct combination."""
    grids = np.broadcast_arrays(*(floats(array) for array in arrays))
    rows = np.array([grid.ravel() for grid in grids])
    order = np.lexsort(rows)
    rows = rows[:, order]
    first = np.ones(order.size, dtype=bool)
    first[1:] = (rows[:, 1:] != rows[:, :-1]).any(axis=0)
    result = np.empty(order.size)
    result[order] = function(*rows[:, first])[np.cumsum(first) - 1]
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
