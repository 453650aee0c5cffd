"""The pieces of one cell that wait for a worker."""

import numpy as np

from raycert.schemes import Ints
from raycert.work import Pieces

_EXAMPLE, _STAGE, _START, _STOP = range(4)


class Queue:
    """First in, first out. Each row is a piece's example, stage, start and stop."""

    def __init__(self, block: int) -> None:
        self._block = block
        self._rows: Ints = np.empty((0, 4), np.int64)
        self.draws = 0

    def __len__(self) -> int:
        return len(self._rows)

    def extend(self, rows: Ints) -> None:
        self._rows = np.concatenate([self._rows, rows])
        self.draws += int(_sizes(rows).sum())

    def drop(self, example: int) -> None:
        self._rows = self._rows[self._rows[:, _EXAMPLE] != example]
        self.draws = int(_sizes(self._rows).sum())

    def take(self, draws: int, most: int) -> Pieces:
        """At most so many pieces. The last is cut at the block that reaches `draws`."""
        ends = np.cumsum(_sizes(self._rows[:most]))
        count = min(int(ends.searchsorted(draws)) + 1, len(ends))
        taken = self._rows[:count].copy()
        _, _, start, stop = taken[-1].tolist()
        wanted_of_last = stop - start - (int(ends[count - 1]) - draws)
        cut = start + -(-wanted_of_last // self._block) * self._block
        if cut < stop:
            count -= 1
            taken[-1, _STOP] = self._rows[count, _START] = cut
        self._rows = self._rows[count:]
        pieces = Pieces(taken[np.lexsort(taken.T[::-1])])
        self.draws -= pieces.draws
        return pieces


def _sizes(rows: Ints) -> Ints:
    return np.asarray(rows[:, _STOP] - rows[:, _START])
