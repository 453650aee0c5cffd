"""The theorems that turn bounds on two class probabilities into a radius."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from raycert.maths.divergences import renyi_budget
from raycert.maths.measures import Measure
from raycert.maths.numerics import (
    Floats,
    complement,
    floats,
    maximum_of,
    on_distinct,
    round_down,
    round_up,
)

# (measure, d, q, p_a, p_b) to the unrounded radius, for p_b < p_a and p_a + p_b <= 1.
Theorem = Callable[[Measure, int, float, Floats, Floats], Floats]


@dataclass(frozen=True)
class Certificate:
    theorem: Theorem
    optimal: bool = False  # whether it gets all that the two bounds imply, for any noise
    needs_full_support: bool = False


def _tv(measure: Measure, d: int, q: float, p_a: Floats, p_b: Floats) -> Floats:
    return measure.tv_radius(d, q, (p_a - p_b) / 2)


def _neyman_pearson(measure: Measure, d: int, q: float, p_a: Floats, p_b: Floats) -> Floats:
    best = measure.neyman_pearson_radius(d, q, p_a, p_b)
    # Where p_a and p_b nearly cancel, rounding could leave this under the tv radius.
    return np.maximum(best, _tv(measure, d, q, p_a, p_b))


def _renyi_at(
    order: ArrayLike, measure: Measure, d: int, q: float, p_a: Floats, p_b: Floats
) -> Floats:
    return measure.renyi_radius(d, q, floats(order), renyi_budget(floats(order), p_a, p_b))


def _renyi(measure: Measure, d: int, q: float, p_a: Floats, p_b: Floats) -> Floats:
    """Every order is sound for the same bounds, so the best can be chosen after seeing them."""

    def radius_at(log_excess: ArrayLike) -> Floats:
        return _renyi_at(1 + np.exp(log_excess), measure, d, q, p_a, p_b)

    between = maximum_of(radius_at, np.full_like(p_a, -7), np.full_like(p_a, 7))
    return floats(np.max([radius_at(-np.inf), between, radius_at(np.inf)], axis=0))


def _hockey_stick(measure: Measure, d: int, q: float, p_a: Floats, p_b: Floats) -> Floats:
    """At its best slope, this is Neyman-Pearson for two classes with the same margin."""
    p = np.maximum(0.5 + (p_a - p_b) / 2 - 2**-52, p_a)
    p = np.maximum(p, 0.5)  # rounding down must not make the rival the leader
    return np.maximum(measure.neyman_pearson_radius(d, q, p, 1 - p), _tv(measure, d, q, p_a, p_b))


CERTIFICATES: Mapping[str, Certificate] = {
    "tv": Certificate(_tv),
    "neyman_pearson": Certificate(_neyman_pearson, optimal=True),
    "kl": Certificate(partial(_renyi_at, 1.0), needs_full_support=True),
    "renyi": Certificate(_renyi, needs_full_support=True),
    "hockey_stick": Certificate(_hockey_stick),
}


# The one certificate of exhaustive measures. Those above are for random ones.
EXACT = "exact"


def certificates_for(measure: Measure, asked: Iterable[str]) -> tuple[str, ...]:
    """Return the certificates to compute under this noise, when a sweep asks for these."""
    return (EXACT,) if measure.exhaustive else tuple(name for name in asked if name != EXACT)


def radius(
    certificate: str,
    measure: Measure,
    d: int,
    q: float,
    p_lower: ArrayLike,
    p_upper: ArrayLike | None = None,
    *,
    width: float | None = None,
) -> Floats:
    """Return a radius, rounded down, strictly inside which no l_q attack changes the prediction.

    The class must have probability at least `p_lower`, and each other class at most `p_upper`,
    which is 1 - p_lower if left out. The radius is 0 where that certifies nothing.

    With `width`, the input and the attack both stay within bounds that wide. That raises only l_1
    radii, and raises none past d * width, from which the whole box is certified.

    For `exact`, the two bounds are the counts of `splitting.tally`, divided by the period.
    """
    if certificate == EXACT:
        if p_upper is None:
            raise ValueError("the exact certificate needs p_upper, which says who wins a tie")
        return measure.exact_radius(d, q, *np.broadcast_arrays(floats(p_lower), floats(p_upper)))
    plain = apply_theorem(CERTIFICATES[certificate].theorem, measure, d, q, p_lower, p_upper)
    if width is None or q != 1:
        return plain
    l2 = radius(certificate, measure, d, 2, p_lower, p_upper)
    within = np.minimum(measure.l1_radius_within(d, width, plain, l2), d * width)
    return floats(np.maximum(plain, round_down(within)))


def apply_theorem(
    theorem: Theorem,
    measure: Measure,
    d: int,
    q: float,
    p_lower: ArrayLike,
    p_upper: ArrayLike | None,
) -> Floats:
    """Evaluate a theorem only inside its domain, once per distinct pair, and round it down."""
    p_a, p_b = _allow_for_sampler(measure, d, p_lower, 1.0 if p_upper is None else p_upper)
    p_a, p_b = np.broadcast_arrays(p_a, np.minimum(p_b, complement(p_a)))
    leads = p_a - p_b > 1e-100  # a narrower margin would underflow when squared
    radii = np.zeros(leads.shape)
    if leads.any() and not measure.exhaustive:  # bounds for random votes say nothing of others
        radii[leads] = on_distinct(partial(theorem, measure, d, q), p_a[leads], p_b[leads])
    return round_down(radii)


def _allow_for_sampler(
    measure: Measure, d: int, p_lower: ArrayLike, p_upper: ArrayLike
) -> tuple[Floats, Floats]:
    """Widen both bounds by the sampler's error twice: at the input, and at the attacker's."""
    p_a, p_b = floats(p_lower), floats(p_upper)
    if margin := round_up(2 * measure.sampler_error(d)):
        # The margin can be smaller than the gap between two doubles, so step to the next one.
        return np.nextafter(p_a - margin, -np.inf), np.nextafter(p_b + margin, np.inf)
    return p_a, p_b


def is_tight(
    certificate: str, measure: Measure, d: int, q: float, *, width: float | None = None
) -> bool:
    """Tell whether no theorem could give a larger radius from the same two bounds."""
    if why_vacuous(certificate, measure):
        return False
    if measure.levels is not None and certificate != EXACT:
        return False  # the theorems ignore that the attacker must stay on the grid
    # The worst shift may leave the bounds for 1 < q < 2, and under Laplace and l1-ball noise, which
    # are the measures whose l2 formula is not attained.
    worst_shift_stays_inside = (q == 1 or q >= 2) and measure.is_attained(d, 2)
    if width is not None and certificate != EXACT and not worst_shift_stays_inside:
        return False
    optimal = measure.uniform or CERTIFICATES[certificate].optimal
    return optimal and measure.is_attained(d, q)


def why_vacuous(certificate: str, measure: Measure) -> str | None:
    """Say why this certificate gives radius 0 under this noise whatever the votes, if it does."""
    if measure.exhaustive:
        if certificate == EXACT:
            return None
        return f"{certificate} needs random votes, and {measure.name} noise has none: use {EXACT}."
    if certificate == EXACT:
        return f"{EXACT} needs every vote, and {measure.name} noise is sampled: use neyman_pearson."
    if CERTIFICATES[certificate].needs_full_support and measure.uniform:
        return (
            f"{certificate} gives radius 0 under {measure.name} noise, because any shift leaves "
            "its bounded support and makes the divergence infinite: use tv."
        )
    return None
