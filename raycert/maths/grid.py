"""Which float32 values count as whole multiples of 1/levels."""

import numpy as np
from numpy.typing import NDArray

from raycert.errors import InputError

MOST_STEPS = 2**20  # from zero. With the noise added, float32 still holds every whole number
# v / 255, v * (1 / 255) and v / 127.5 - 1 each miss the grid by a rounding or two of float32.
_TOLERANCE = 2**-22


def check(x: NDArray[np.float32], levels: int) -> None:
    """Refuse an input that is farther from the grid than float32's rounding explains."""
    values = x.astype(np.float64).ravel()
    values = values[np.isfinite(values)]  # the others have a refusal of their own
    steps = values * levels
    if (is_too_large := np.abs(steps) > MOST_STEPS).any():
        raise InputError(
            f"the value {values[is_too_large][0]:.7g} is over {MOST_STEPS:,} steps of 1/{levels} "
            "from zero: centre or rescale the data, or use fewer 'levels'"
        )
    is_off = np.abs(steps - np.rint(steps)) > _TOLERANCE * np.maximum(np.abs(steps), levels)
    if is_off.any():
        raise InputError(
            f"the value {values[is_off][0]:.7g} is not a whole multiple of 1/{levels}: round the "
            f"data, as in round(x * {levels}) / {levels}, or set 'levels' to suit it"
        )
