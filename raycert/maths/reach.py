"""What a number of draws can certify at best, that is, when every vote is for one class."""

from bisect import bisect_left

from raycert.maths.certificates import radius
from raycert.maths.confidence import Bound, fixed_bounds
from raycert.maths.measures import Measure
from raycert.maths.numerics import floats
from raycert.maths.stopping import look_bounds, looks

MOST_DRAWS = 10**9


def largest_radius(
    certificate: str,
    measure: Measure,
    d: int,
    q: float,
    *,
    n: int,
    alpha: float,
    bound: Bound,
    adaptive: bool,
    width: float | None = None,
) -> float:
    """Return the radius that n unanimous votes certify. No input can get a larger one."""
    if measure.exhaustive:  # n and alpha play no part
        bounds = floats(1), floats(0)
    elif adaptive:
        bounds = look_bounds(len(looks(n)) - 1, n, 0, n, alpha, bound)
    else:
        bounds = fixed_bounds(n, 0, n, alpha, bound)
    return float(radius(certificate, measure, d, q, *bounds, width=width))


def draws_needed(
    certificate: str,
    measure: Measure,
    d: int,
    q: float,
    eps: float,
    *,
    alpha: float,
    bound: Bound,
    adaptive: bool,
    width: float | None = None,
) -> int | None:
    """Return the smallest n that could certify eps, or None if no n up to `MOST_DRAWS` could."""

    def reaches(n: int) -> bool:
        return eps < largest_radius(
            certificate,
            measure,
            d,
            q,
            n=n,
            alpha=alpha,
            bound=bound,
            adaptive=adaptive,
            width=width,
        )

    if not reaches(MOST_DRAWS):
        return None
    return bisect_left(range(MOST_DRAWS), True, lo=1, key=reaches)
