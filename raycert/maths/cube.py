"""The worst l_q shift of a cube of side 1 in d dimensions. The proof is in docs/guarantee.md.

A shift t leaves an overlap of prod(1 - t_i). The worst shift of a given length is either spread
equally, or a spike: one coordinate a, and the rest a exp(-x). Near q = 1 the spike is worse, and
equal spread alone would give false certificates.
"""

import math

import numpy as np
from scipy import special

from raycert.maths.numerics import Bools, Floats, bisect, floats

# A spike this flat is equal spread to within rounding; at x = 0 the formulas are 0/0.
_FLAT = 1e-9


def total_variation(d: int, q: float, length: Floats) -> Floats:
    """Return the most volume that a shift of this l_q length, at most 1, can leave behind."""
    if d == 1 or q == 1:
        return length
    lost = np.array(-special.expm1(d * special.log1p(-length / math.pow(d, 1 / q))))
    may_be_spike = (length > 1 - 1 / q) & (length < 1)
    if may_be_spike.any():
        lost[may_be_spike] = np.maximum(
            lost[may_be_spike], _spike_variation(d, q, length[may_be_spike])
        )
    return np.where(length < 1, lost, 1.0)


def radius(d: int, q: float, lost: Floats) -> Floats:
    """Return the l_q length of the shortest shift that leaves behind this volume, under 1."""
    if d == 1 or q == 1:
        return lost
    length = np.array(-math.pow(d, 1 / q) * special.expm1(special.log1p(-lost) / d))
    may_be_spike = lost > 1 - 1 / q
    if may_be_spike.any():
        length[may_be_spike] = np.minimum(
            length[may_be_spike], _spike_radius(d, q, lost[may_be_spike])
        )
    return length


def _spike_variation(d: int, q: float, length: Floats) -> Floats:
    low, high = bisect(
        lambda x: _is_growing(d, q, x) & (_length(d, q, x) > length),
        np.full_like(length, _FLAT),
        -np.log1p(-length) / (q - 1),
    )
    exists = _length(d, q, low) <= length
    return np.where(exists, -np.expm1(-_loss(d, q, high)), 0.0)


def _spike_radius(d: int, q: float, lost: Floats) -> Floats:
    loss = -np.log1p(-lost)
    # Where every spike loses more than this, the search ends on one that is too long to matter.
    low, _ = bisect(
        lambda x: _is_growing(d, q, x) & (_loss(d, q, x) > loss),
        np.full_like(lost, _FLAT),
        loss / (q - 1),
    )
    return _length(d, q, low)


def _peak(q: float, x: Floats) -> Floats:
    """Return the a at which the spike is stationary: t^(q-1) (1 - t) equal in all coordinates."""
    return floats(np.expm1(-(q - 1) * x) / np.expm1(-q * x))


def _length(d: int, q: float, x: Floats) -> Floats:
    return floats(_peak(q, x) * (1 + (d - 1) * np.exp(-q * x)) ** (1 / q))


def _loss(d: int, q: float, x: Floats) -> Floats:
    """Return minus the log of the spike's overlap."""
    return floats((q - 1) * x - d * np.log1p(-_peak(q, x) * np.exp(-x)))


def _is_growing(d: int, q: float, x: Floats) -> Bools:
    """Tell whether x is past the one minimum that `_length` and `_loss` share."""
    psi = q * np.exp(-q * x) / np.expm1(-q * x) - np.exp(-x) / np.expm1(-x)
    return floats(d * psi) < q - 1
