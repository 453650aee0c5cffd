"""PREDICT of Cohen et al. (2019), with looks at which it may stop.

At each look, `confidence.predicts` names a wrong class with probability at most that look's share
of alpha. The shares sum to 1, so the whole does with probability at most alpha. Giving up is an
abstention, which is never wrong.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from raycert.maths.confidence import predicts
from raycert.maths.numerics import Bools, floats

_GROWTH = 1.25  # from one look to the next
_LAST_SHARE = 0.2
_LEAST_CHANCE = 0.2  # of a winner by the last look, below which more draws are not worth it


class Look(NamedTuple):
    draws: int  # in all, so far
    alpha: float


def fewest_draws(alpha: float) -> int:
    """The smallest n at which unanimous votes establish a winner."""
    least = math.floor(1 - math.log2(alpha))
    return least if predicts(least, 0, alpha) else least + 1


@cache
def looks(n: int, alpha: float) -> tuple[Look, ...]:
    sizes = [fewest_draws(alpha) + 5]  # about what a look's share of alpha adds
    while sizes[-1] * _GROWTH < n:
        sizes.append(math.ceil(sizes[-1] * _GROWTH))
    early = [size for size in sizes if size * _GROWTH < n]
    if not early:
        return (Look(n, alpha),)
    each = alpha * (1 - _LAST_SHARE) / len(early)
    return (*(Look(size, each) for size in early), Look(n, alpha * _LAST_SHARE))


def is_hopeless(top: ArrayLike, rival: ArrayLike, now: Look, last: Look) -> Bools:
    """Tell whether the two largest counts are unlikely to part enough by the last look."""
    if now.draws >= last.draws:
        return np.ones(np.shape(top), bool)
    # The lead in deviations moves like a Brownian motion, whose drift is known only from its past.
    top, rival = floats(top), floats(rival)
    lead, spent = (top - rival) / np.sqrt(top + rival), now.draws / last.draws
    expected, deviation = lead / math.sqrt(spent), math.sqrt(1 / spent - 1)
    needed = -special.ndtri(last.alpha / 2)
    either_way = special.ndtr((np.array([expected, -expected]) - needed) / deviation).sum(0)
    return np.asarray(either_way < _LEAST_CHANCE)
