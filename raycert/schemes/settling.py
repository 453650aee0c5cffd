"""Telling when examples are done while their stages arrive."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from raycert.schemes.counts import Counts, Ints


class Settling(Protocol):
    def done(self, rows: Counts) -> Ints:
        """Take in some examples' next stages, and say which of them `Scheme.done` now would.

        No stage is left out or given twice, and none follows once its example is done.
        """


class FromAllStages:
    """For any scheme: it keeps the stages of open examples, and asks about them all again."""

    def __init__(self, done: Callable[[Counts], Ints]) -> None:
        self._done = done
        self._open: Counts | None = None

    def done(self, rows: Counts) -> Ints:
        so_far = self._open.joined(rows) if self._open else rows
        done = self._done(so_far.where(np.isin(so_far.example, rows.example)))
        self._open = so_far.where(~np.isin(so_far.example, done))
        return done
