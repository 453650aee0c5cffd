"""Sampling schemes: the stages that an example needs, when it is settled, and what its votes prove.

This is the only way from votes to bounds, and a cell's scheme is part of its identity. So one
scheme's bounds are never applied to another's votes. A new scheme is a file and an entry here.
"""

from raycert.maths.measures import Measure
from raycert.schemes.adaptive import Adaptive
from raycert.schemes.counts import Counts, Ints
from raycert.schemes.exhaustive import Exhaustive
from raycert.schemes.fixed import Fixed
from raycert.schemes.scheme import MAX_DRAWS, Evidence, Scheme

__all__ = [
    "MAX_DRAWS",
    "SCHEMES",
    "Adaptive",
    "Counts",
    "Evidence",
    "Fixed",
    "Ints",
    "Scheme",
    "scheme_for",
]

# Those that a sweep can choose.
SCHEMES: dict[str, type[Scheme]] = {scheme.name: scheme for scheme in (Fixed, Adaptive)}


def scheme_for(measure: Measure, name: str) -> type[Scheme]:
    """The named one, unless the measure leaves no choice."""
    return Exhaustive if measure.exhaustive else SCHEMES[name]
