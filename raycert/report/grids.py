"""The radii to tabulate in a norm for which nobody has named any."""

import math
from fractions import Fraction

from raycert.sweep.certify import DEFAULT_RADII

_MOST_STEPS = 8
_GREY_LEVEL = Fraction(1, 255)


def suitable_radii(norm: str, largest: float, *, of_images: bool) -> tuple[float, ...]:
    """Round, evenly spaced radii from 0 up to `largest`. In linf, an image's count grey levels."""
    if not 0 < largest < math.inf:
        return DEFAULT_RADII
    least_step = Fraction(largest) / _MOST_STEPS
    steps = [_GREY_LEVEL * Fraction(2) ** power for power in range(-2, 6)]
    counts_grey_levels = norm == "linf" and of_images and 2 * steps[0] <= largest < 1
    if not counts_grey_levels:
        steps = _decimal_steps(least_step)
    step = next(step for step in steps if step >= least_step)
    return tuple(float(count * step) for count in range(Fraction(largest) // step + 1))


def _decimal_steps(least: Fraction) -> list[Fraction]:
    decade = Fraction(10) ** math.floor(math.log10(least.numerator) - math.log10(least.denominator))
    return [decade * Fraction(factor) for factor in (1, 2, 2.5, 5, 10, 20)]
