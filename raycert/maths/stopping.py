"""The adaptive scheme: when to look at an input's votes, what they prove, and when to stop."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from raycert.maths.certificates import radius
from raycert.maths.confidence import Bound, fixed_bounds
from raycert.maths.measures import Measure
from raycert.maths.numerics import Bools, Floats, floats


@dataclass(frozen=True)
class Question:
    """Is an input certified, by this certificate in the l_q norm, at each of these radii?"""

    certificate: str
    q: float
    radii: tuple[float, ...]


@cache
def looks(n: int) -> tuple[int, ...]:
    """Return the cumulative numbers of draws at which votes are examined. The last is n."""
    sizes = [n]
    while sizes[-1] > 32:
        sizes.append(sizes[-1] * 3 // 4)
    return tuple(reversed(sizes))


@cache
def _shares(n: int) -> Floats:
    weights = np.sqrt(looks(n)[:-1])
    return np.append(weights / weights.sum() / 2, 0.5) if weights.size else np.ones(1)


def look_bounds(
    look: ArrayLike, top: ArrayLike, rival: ArrayLike, n: int, alpha: float, bound: Bound
) -> tuple[Floats, Floats]:
    """Return (p_lower, p_upper), which hold at all looks at once with probability 1 - alpha."""
    index = np.asarray(look, dtype=np.intp)
    return fixed_bounds(top, rival, np.array(looks(n))[index], alpha * _shares(n)[index], bound)


def is_open(
    look: ArrayLike,
    top: ArrayLike,
    rival: ArrayLike,
    p_lower: ArrayLike,
    p_upper: ArrayLike,
    *,
    n: int,
    alpha: float,
    bound: Bound,
    measure: Measure,
    d: int,
    questions: Iterable[Question],
) -> Bools:
    """Tell whether some radius is neither certified by the running bounds nor out of reach."""
    drawn = np.array(looks(n))[np.asarray(look, dtype=np.intp)]
    luck = 2.5 * np.sqrt(1 / drawn - 1 / n) / 2
    best_top = n * np.sin(np.minimum(np.arcsin(np.sqrt(top / drawn)) + luck, np.pi / 2)) ** 2
    best_rival = n * np.sin(np.maximum(np.arcsin(np.sqrt(rival / drawn)) - luck, 0)) ** 2
    hoped = look_bounds(-1, np.rint(best_top), np.rint(best_rival), n, alpha, bound)
    still_open = np.zeros(np.shape(best_top), dtype=bool)
    for question in questions:
        radii = np.sort(floats(question.radii))
        now = radius(question.certificate, measure, d, question.q, p_lower, p_upper)
        later = radius(question.certificate, measure, d, question.q, *hoped)
        still_open |= np.searchsorted(radii, later) > np.searchsorted(radii, now)
    return np.asarray(still_open & (drawn < n))
