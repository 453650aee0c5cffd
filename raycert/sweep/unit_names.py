"""Units in a line of text, short enough to stand beside a table however many features there are."""

import hashlib
from collections import Counter
from collections.abc import Sequence

from raycert.sweep.features import FIXED, Units, feature_name

MOST_NAMED = 8
_LONGEST_NAME = 60


def units_name(units: Units, names: Sequence[str] | None) -> str:
    """Such as 'age=10, income=20000, member=fixed'. Other units get another text."""
    if len(units) <= MOST_NAMED:
        return listed(units, names, range(len(units)))
    [(usual, _)] = Counter(units).most_common(1)
    unusual = [at for at, unit in enumerate(units) if unit != usual]
    if not unusual:
        return f"every feature={_amount(usual)}"
    if len(unusual) <= MOST_NAMED:
        return f"{listed(units, names, unusual)}, all others={_amount(usual)}"
    rest, digest = units[MOST_NAMED:], hashlib.sha256(repr(units).encode()).hexdigest()
    return (
        f"{listed(units, names, range(MOST_NAMED))}, and {len(rest):,} more with "
        f"{rest.count(FIXED):,} fixed, #{digest[:8]}"
    )


def listed(units: Units, names: Sequence[str] | None, places: Sequence[int]) -> str:
    return ", ".join(
        f"{feature_name(at, names)[:_LONGEST_NAME]}={_amount(units[at])}" for at in places
    )


def _amount(unit: float) -> str:
    return "fixed" if unit == FIXED else f"{unit:.9g}"
