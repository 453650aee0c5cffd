"""Textbook formulas in mpmath, with no care for cancellation."""

import math

import mpmath as mp


@mp.workdps(80)
def budget(order, a, b):
    """Return the Renyi divergence that two classes of mass a > b need to tie."""
    a, b = mp.mpf(a), mp.mpf(b)
    if order == math.inf:
        return -mp.log(1 - a + b)
    power = 1 - mp.mpf(order)
    mean = ((a**power + b**power) / 2) ** (1 / power) if power else mp.sqrt(a * b)
    return -mp.log(1 - a - b + 2 * mean)
