"""Whether votes that were drawn again agree with the stored ones.

Under the same noise, the same classifier repeats its votes, but for those that rounding decides.
Under other noise, only a statistical test can tell two classifiers apart.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from raycert.store.schemas import StageRow

FALSE_ALARM = 1e-6  # the chance that the statistical test fails a cell whose model is unchanged
_CLASSES_TESTED = 3


class Comparison(NamedTuple):
    stored: StageRow
    again: Counter[int]  # with the same noise, these may be just the first of the stored draws
    same_noise: bool
    unsteady: int = 0  # draws whose vote a change of the size of rounding reverses

    @property
    def moved(self) -> int:
        """The fewest draws that must have voted otherwise, if the noise was the same."""
        return (self.again - self.stored.by_class).total() if self.same_noise else 0


def beyond_rounding(comparisons: Sequence[Comparison], slack: int) -> list[Comparison]:
    """Those whose moved votes rounding does not explain, alone or else all together."""

    def excess(comparison: Comparison) -> float:
        # Rounding moves votes both ways, so they nearly cancel. A changed model's do not.
        unsteady = comparison.unsteady
        return comparison.moved - 3 * math.sqrt(unsteady) - unsteady / 10

    alone = [each for each in comparisons if excess(each) > slack]
    if alone or sum(map(excess, comparisons)) <= slack:
        return alone
    return [each for each in comparisons if excess(each) > 0]


def beyond_chance(comparisons: Sequence[Comparison], candidates: int) -> list[Comparison]:
    """Those that fail Fisher's exact test on one of their most voted classes.

    The level is split over all the `candidates` that could have been compared, so the choice
    among them may depend on their stored votes.
    """
    doubtful = [each for each in comparisons if each.moved or not each.same_noise]
    if not doubtful:
        return []
    from scipy.stats import hypergeom  # slow to import, and seldom needed

    tests = [
        (place, each.again[name], both.total(), pooled, each.again.total())
        for place, each in enumerate(doubtful)
        for both in [each.again + each.stored.by_class]
        for name, pooled in both.most_common(_CLASSES_TESTED)
    ]
    places, seen, *margins = np.array(tests).T
    tail = np.minimum(hypergeom.cdf(seen, *margins), hypergeom.sf(seen - 1, *margins))
    level = FALSE_ALARM / (2 * _CLASSES_TESTED * candidates)
    return [doubtful[place] for place in np.unique(places[tail < level])]


def described(comparison: Comparison) -> str:
    """The class whose share changed most, in words."""
    stored, again = comparison.stored, comparison.again
    before, draws = stored.by_class, again.total()
    name = max(sorted(before | again), key=lambda c: abs(again[c] / draws - before[c] / stored.n))
    who = f"class {name}" if name >= 0 else "non-finite logits"
    noise = "the same noise" if comparison.same_noise else "fresh noise"
    return (
        f"{who} had {before[name]:,} of {stored.n:,} votes, "
        f"and now {again[name]:,} of {draws:,} under {noise}"
    )
