"""Splitting noise (Levine and Feizi, 2021), whose votes are all counted rather than sampled.

An input's values are whole numbers from 0 to `levels`. Each vote cuts every coordinate's axis into
pieces `period` long, and shows the model the middle of the piece that the value is in. Moving one
value by one level changes at most one of the `period` votes. docs/guarantee.md has the proof.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from raycert.maths.norms import norm_ratio
from raycert.maths.numerics import Floats, floats, round_down

Ints = NDArray[np.int64]

MAX_PERIOD = 2**20


def split(
    values: ArrayLike, offsets: ArrayLike, vote: ArrayLike, period: int, levels: int
) -> Floats:
    """Return what the model sees, in [0, 1], at a vote from 0 to period - 1. Arrays broadcast.

    Any offsets are sound, provided that they are the same for every input of the classifier.
    """
    level_below = np.asarray(values, dtype=np.int64) - 1
    phase = np.asarray(offsets, dtype=np.int64) + np.asarray(vote, dtype=np.int64)
    cut_below = level_below - (level_below - phase) % period + 0.5
    ends = np.clip(cut_below, 0, levels) + np.clip(cut_below + period, 0, levels)
    return floats(ends / (2 * levels))


def tally(example: Ints, classes: Ints, counts: Ints) -> tuple[Ints, Ints, Ints]:
    """Return each example's winner, its votes, and the most votes that stand against it.

    Entry i gives class `classes[i]` of example `example[i]` all of its `counts[i]` votes. Results
    are in rising order of example. Ties go to the lower class, so a rival below the winner counts
    one vote more than it has, even if it has none.
    """
    order = np.lexsort((classes, -counts, example))
    example, classes, counts = example[order], classes[order], counts[order]
    _, first, row = np.unique(example, return_index=True, return_inverse=True)
    winner = classes[first]
    # Class 0 is a rival of every other winner, whether or not it is listed.
    rival = (winner > 0).astype(np.int64)
    is_rival = classes != winner[row]
    np.maximum.at(rival, row[is_rival], (counts + (classes < winner[row]))[is_rival])
    return winner, counts[first], rival


def radius(levels: int, d: int, q: float, top: ArrayLike, rival: ArrayLike) -> Floats:
    """Return the open l_q radius on the grid, rounded down, from the two counts of `tally`."""
    # Each level of attack takes at most one vote from the winner, and gives it to one rival.
    levels_to_flip = np.maximum((floats(top) - floats(rival)) // 2 + 1, 0)
    by_containment = levels_to_flip / norm_ratio(d, q, 1)
    # Whole numbers have |v| <= |v|^q, which is the better bound where d is large.
    by_wholeness = np.where(levels_to_flip > 0, levels_to_flip ** (1 / q), 0)
    return round_down(np.maximum(by_containment, by_wholeness) / levels)
