"""A classifier's logits for a few fixed inputs, which show changes that no hashed file does."""

import numpy as np

# A row for each input. Empty for a model that is random, or that fails on those inputs.
Behaviour = tuple[tuple[float, ...], ...]

# The same for real examples under a cell's noise, by example and digest. It lasts for one submit.
Fingerprint = dict[tuple[int, str], Behaviour]

_TOLERANCE = 1e-2  # far above the rounding that differs between devices and library versions


def has_changed(
    before: Behaviour | None, now: Behaviour | None, tolerance: float = _TOLERANCE
) -> bool:
    """None stands for a model that was not built, of which nothing is known."""
    if not before or now is None:
        return False
    old, new = np.array(before), np.array(now)
    if old.shape != new.shape:
        return True
    # Only the leaders set the scale, since a model may mask classes with a logit like -1e9.
    leaders = np.abs(np.sort(old)[:, -2:]).max()
    return bool((np.abs(new - old) > tolerance * np.maximum(np.abs(old), leaders)).any())
