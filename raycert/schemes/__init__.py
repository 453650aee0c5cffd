"""Sampling schemes: the stages that an example needs, when it is settled, and what its votes prove.

This is the only way from votes to bounds, and a cell's scheme is part of its identity. So one
scheme's bounds are never applied to another's votes. A new scheme is a file and an entry here.
"""

from raycert.schemes.adaptive import Adaptive
from raycert.schemes.counts import Counts, Ints
from raycert.schemes.fixed import Fixed
from raycert.schemes.scheme import MAX_DRAWS, Evidence, Scheme

__all__ = ["MAX_DRAWS", "SCHEMES", "Adaptive", "Counts", "Evidence", "Fixed", "Ints", "Scheme"]

SCHEMES: dict[str, type[Scheme]] = {scheme.name: scheme for scheme in (Fixed, Adaptive)}
