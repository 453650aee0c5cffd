"""Integer noise for inputs that are whole multiples of 1/levels. docs/guarantee.md has the proof.

The noise z is a continuous one times `levels`, rounded to an integer from -M to M. To draw it, take
u uniform on 0 .. 2^63 - 1: z is -M plus the number of thresholds that are at most u. Stored votes
depend on every number in this file for good.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from raycert.errors import InputError

MAX_LEVELS = 65_535
MAX_CUTOFF = 2**18  # the largest M, which bounds a table's size and the time to compute it
_OUTCOMES = 2**63
_PRECISION = 160  # in bits, which leaves about 90 beyond a threshold's last one


class _Shape(NamedTuple):
    """The distribution of one coordinate at scale 1, which is symmetric about zero."""

    cutoff: float  # the mass beyond plus or minus this is under 2^-64
    mass_above: Callable[[Any, Any], Any]  # of an mpmath context and a positive point


SHAPES = {
    "gaussian": _Shape(9.5, lambda mp, x: mp.ncdf(-x)),
    "laplace": _Shape(45.0, lambda mp, x: mp.exp(-x) / 2),
    "uniform_linf": _Shape(1.0, lambda mp, x: max(1 - x, mp.zero) / 2),
}


def check_levels(levels: object) -> None:
    is_integer = isinstance(levels, int) and not isinstance(levels, bool)
    if not is_integer or levels not in range(1, MAX_LEVELS + 1):
        raise InputError(
            f"levels must be an integer from 1 to {MAX_LEVELS}, not {levels!r}: "
            "use 255 for 8-bit values in [0, 1]"
        )


def check(name: str, scale: float, levels: int) -> None:
    """Refuse exact noise that does not exist, or whose table would be too large."""
    if name not in SHAPES:
        raise InputError(
            f"{name} noise cannot have 'levels', because its coordinates are not independent: "
            f"remove it, or use one of {', '.join(SHAPES)}"
        )
    check_levels(levels)
    if SHAPES[name].cutoff * scale * levels > MAX_CUTOFF:
        raise InputError(
            f"{name} noise of scale {scale:g} spans too many of {levels} levels: scale times "
            f"levels may be at most {math.floor(MAX_CUTOFF / SHAPES[name].cutoff)}. "
            "For whole numbers, such as pixels from 0 to 255, use 'levels: 1'"
        )


def cutoff(name: str, scale: float, levels: int) -> int:
    """Return M, the largest size of the integer noise."""
    return math.ceil(SHAPES[name].cutoff * scale * levels)


def sampler_error(name: str, scale: float, levels: int) -> float:
    """Return eta, a bound on the total variation between z and the ideal rounded noise."""
    return (2 * cutoff(name, scale, levels) + 1) / _OUTCOMES


@lru_cache(maxsize=64)
def thresholds(name: str, scale: float, levels: int) -> NDArray[np.int64]:
    """Return T_k = floor(2^63 P(z <= k)), at most 2^63 - 1, for k from -M to M - 1. Read-only."""
    # mpmath computes with integers, so every platform gets the same table. Only samplers load it.
    import mpmath

    mp = mpmath.MPContext()
    mp.prec = _PRECISION
    scale_in_levels = mp.mpf(scale) * levels
    edges = (mp.mpf(k + 0.5) / scale_in_levels for k in range(cutoff(name, scale, levels)))
    tails = [SHAPES[name].mass_above(mp, edge) * _OUTCOMES for edge in edges]
    negative = [int(mp.floor(tail)) for tail in reversed(tails)]
    positive = [_OUTCOMES - max(int(mp.ceil(tail)), 1) for tail in tails]
    table = np.array(negative + positive, dtype=np.int64)
    table.flags.writeable = False
    return table
