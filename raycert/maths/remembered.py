"""Remembering a costly function of a count, since the same counts come up again and again."""

import threading
from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from raycert.maths.numerics import Floats, floats, on_distinct

SLOTS = 2**19  # 16 MiB


class Remembered:
    """An elementwise function of (k, n, alpha). A result stays until another takes its slot."""

    def __init__(self, function: Callable[[Floats, Floats, Floats], Floats]) -> None:
        self._function = function
        self._lock = threading.Lock()  # or a slot might be read half written

    def __call__(self, k: ArrayLike, n: ArrayLike, alpha: ArrayLike) -> Floats:
        grids = np.broadcast_arrays(floats(k), floats(n), floats(alpha))
        k, n, alpha = (grid.ravel() for grid in grids)
        slots = (k + n * 7919).astype(np.int64) + alpha.view(np.int64) % 1_000_003
        slots %= len(self._table)
        with self._lock:
            rows = self._table.take(slots, axis=0)
        is_new = (rows[:, 0] != k) | (rows[:, 1] != n) | (rows[:, 2] != alpha)
        if is_new.any():
            arguments = k[is_new], n[is_new], alpha[is_new]
            rows[is_new] = np.column_stack([*arguments, on_distinct(self._function, *arguments)])
            taken, first = np.unique(slots[is_new], return_index=True)
            with self._lock:
                self._table[taken] = rows[is_new][first]
        return floats(rows[:, 3].copy().reshape(grids[0].shape))

    @cached_property
    def _table(self) -> Floats:
        """Each row has the three arguments, and their result."""
        return np.full((SLOTS, 4), np.nan)
