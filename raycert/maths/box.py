"""l_1 radii for an attacker who stays within bounds, so moves no coordinate by more than `width`.

Of the shifts with a given l_1 length, the easiest to detect then moves as many coordinates as it
can by the whole width, and one more by the rest. docs/guarantee.md has the proof.
"""

import numpy as np

from raycert.maths.numerics import Floats, floats


def l1_from_l2(d: int, width: float, l2_radius: Floats) -> Floats:
    """Return the l_1 length of the shortest shift in the box that is `l2_radius` long in l_2."""
    # Any radius past the box's diagonal certifies all of it, and an infinite one would give NaN.
    squared = (np.minimum(l2_radius, 2 * d * width) / width) ** 2
    whole = np.floor(squared)
    return floats(width * (whole + np.sqrt(squared - whole)))


def l1_for_cube(side: float, width: float, l1_radius: Floats) -> Floats:
    """Return the l_1 length in the box that uncovers as much of a cube as `l1_radius` outside."""
    if side <= width:
        return l1_radius
    log_overlap = np.log1p(-l1_radius / side)
    per_coordinate = np.log1p(-width / side)
    whole = np.floor(log_overlap / per_coordinate)
    return floats(whole * width - side * np.expm1(log_overlap - whole * per_coordinate))
