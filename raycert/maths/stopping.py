"""The adaptive scheme: when to look at an input's votes, what they prove, and when to stop.

Soundness rests on `looks` and `look_bounds` alone. `is_open` only decides what is worth sampling.
`top` is the count so far of the input's label, and `rival` the largest count of another class.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from raycert.maths.certificates import radius
from raycert.maths.confidence import Bound, fixed_bounds
from raycert.maths.measures import RULE_1_MEASURES, Measure
from raycert.maths.numerics import Bools, Floats, floats

# Changing any number in this file would change what stored runs say, so none is a setting.
# The last look's share of alpha. More keeps it closer to the fixed scheme; less stops sooner.
_LAST_SHARE = 0.75
_GIVE_UP_SCALE = 110  # see `_least_chance`
# Reading a run applies its cells' version of the rule to tell which examples are finished. So any
# change to `is_open`, a tighter theorem included, needs a new version that leaves the old ones be.
LATEST_RULE = 2


@dataclass(frozen=True)
class Question:
    """Is an input certified, by this certificate in the l_q norm, at each of these radii?

    With `width`, the attacker must stay within the data's bounds, which are that wide.
    """

    certificate: str
    q: float
    radii: tuple[float, ...]
    width: float | None = None


@cache
def looks(n: int) -> tuple[int, ...]:
    """Return the cumulative numbers of draws at which votes are examined. The last is n.

    Each is 4/5 of the next, rounded down to a multiple of 32. Stored votes depend on this for good.
    """
    sizes = [n]
    while earlier := sizes[-1] * 4 // 5 // 32 * 32:
        sizes.append(earlier)
    return tuple(reversed(sizes))


@cache
def alpha_shares(n: int) -> tuple[float, ...]:
    """Return each look's share of alpha. The shares sum to at most 1."""
    # The passes that a narrower bound saves at a look grow as the root of its size.
    weights = np.sqrt(looks(n)[:-1])
    return (*((1 - _LAST_SHARE) * weights / weights.sum()), _LAST_SHARE)


def look_bounds(
    look: ArrayLike, top: ArrayLike, rival: ArrayLike, n: int, alpha: float, bound: Bound
) -> tuple[Floats, Floats]:
    """Return (p_lower, p_upper), which hold at all looks at once with probability 1 - alpha.

    So the caller may keep the best over the looks so far, and stop or resume for any reason.
    """
    return fixed_bounds(top, rival, _at(look, looks(n)), alpha * _at(look, alpha_shares(n)), bound)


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
    rule: int = LATEST_RULE,
) -> Bools:
    """Tell whether some radius is neither certified by the running bounds nor out of reach.

    Each radius is settled on its own, so asking about more of them never stops an input sooner.
    """
    measure = measure_of_rule(measure, rule)
    drawn = _at(look, looks(n))
    final_counts = _optimistic_counts(floats(top), floats(rival), drawn, n)
    final = look_bounds(-1, *final_counts, n, alpha, bound)
    lower_now, upper_now, lower_final, upper_final = np.broadcast_arrays(p_lower, p_upper, *final)
    lowers, uppers = np.array([lower_now, lower_final]), np.array([upper_now, upper_final])
    within_reach = np.zeros(lower_now.shape, dtype=bool)
    for question in questions:
        radii = radius(
            question.certificate, measure, d, question.q, lowers, uppers, width=question.width
        )
        certified_now, certified_final = np.searchsorted(np.sort(question.radii), radii)
        within_reach |= certified_final > certified_now
    return np.asarray(within_reach & (drawn < n))


def measure_of_rule(measure: Measure, rule: int) -> Measure:
    """Return this noise with the theorems that a version of the rule decides by.

    If that is not `measure` itself, inputs may have stopped short of radii that are now in reach.
    """
    if rule == 1 and type(measure) in RULE_1_MEASURES:
        return RULE_1_MEASURES[type(measure)](measure.scale, **measure.options)
    return measure


def _at(look: ArrayLike, values: tuple[float, ...]) -> Floats:
    return floats(floats(values)[np.asarray(look, dtype=np.intp)])


def _optimistic_counts(top: Floats, rival: Floats, drawn: Floats, n: int) -> tuple[Floats, Floats]:
    """Return the best counts after n draws that are likely enough to be worth sampling for."""
    # As the angle arcsin(sqrt(share)), the share of votes after n draws is about normal, centred
    # on the present one, with this deviation whatever the true probability.
    deviation = np.sqrt(1 / drawn - 1 / n) / 2
    allowance = -special.ndtri(_least_chance(top, drawn, n)) * deviation

    def moved(count: Floats, by: Floats) -> Floats:
        angle = np.clip(np.arcsin(np.sqrt(count / drawn)) + by, 0, np.pi / 2)
        return floats(np.clip(np.rint(n * np.sin(angle) ** 2), count, count + n - drawn))

    return moved(top, allowance), moved(rival, -allowance)


def _least_chance(top: Floats, drawn: Floats, n: int) -> Floats:
    """Return the chance of a certificate below which more draws are not worth their cost.

    The shape t (1 - t), in the share t of draws spent, fits the optimal stopping boundary under a
    flat prior: an early look is cheap, and so is finishing. Where n draws pin the radius down
    poorly (a small n, or a share near 1) more inputs are borderline, so the rule waits longer.
    """
    spent, share = drawn / n, (top + 0.5) / (drawn + 1)
    eagerness = np.minimum(np.sqrt(n * share * (1 - share)) / _GIVE_UP_SCALE, 2)
    return floats(np.maximum(spent * (1 - spent) * eagerness, 1e-12))
