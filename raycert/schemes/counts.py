"""Rows of votes as plain arrays."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Counts:
    """One cell's rows, sorted by example and stage, with their lists of classes laid end to end."""

    example: Ints
    stage: Ints
    label: Ints
    n: Ints
    row: Ints  # for each entry of `classes` and `counts`, the row that it belongs to
    classes: Ints
    counts: Ints

    def where(self, keep: NDArray[np.bool_]) -> "Counts":
        if keep.all():
            return self
        entries = keep[self.row]
        rows = (column[keep] for column in (self.example, self.stage, self.label, self.n))
        example, stage, label, n = rows
        row = (np.cumsum(keep) - 1)[self.row[entries]]
        return Counts(example, stage, label, n, row, self.classes[entries], self.counts[entries])

    def joined(self, other: "Counts") -> "Counts":
        other = replace(other, row=other.row + len(self.n))
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        example, stage, label, n, row, classes, counts = map(np.concatenate, pairs)
        order = np.lexsort((stage, example))
        row = np.argsort(order)[row]
        entries = np.argsort(row, kind="stable")
        of_rows = example[order], stage[order], label[order], n[order]
        return Counts(*of_rows, row[entries], classes[entries], counts[entries])

    def totals(self) -> Ints:
        return np.bincount(self.row, self.counts, len(self.n)).astype(np.int64)

    def winners(self) -> Ints:
        """Each row's most voted class, the lowest of those that tie."""
        most = self.largest(self.counts)
        winners = np.full(len(self.n), np.iinfo(np.int64).max)
        leads = self.counts == most[self.row]
        np.minimum.at(winners, self.row[leads], self.classes[leads].astype(np.int64))
        return winners

    def largest(self, entries: Ints) -> Ints:
        """Each row's largest of `entries`, which stand beside `counts`."""
        found = np.zeros(len(self.n), np.int64)
        np.maximum.at(found, self.row, entries)
        return found

    def split(self, chosen: Ints, counts: Ints) -> tuple[Ints, Ints]:
        """Each row's count for its `chosen` class, and its largest count for another."""
        is_chosen = self.classes == chosen[self.row]
        return self.largest(counts * is_chosen), self.largest(counts * ~is_chosen)
