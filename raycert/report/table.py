"""A table in no format yet. All its text is plain: each format escapes it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import NamedTuple


class Value(NamedTuple):
    text: str
    mark: str = ""  # one character, which a note explains
    best: bool = False
    detail: str = ""  # an interval, or the level that won
    brief: str = ""  # the same where room is short


class Row(NamedTuple):
    labels: Sequence[str]
    values: Sequence[Value]


@dataclass(frozen=True)
class Table:
    title: str
    subtitle: str  # what all rows have in common
    label_names: Sequence[str]
    value_names: Sequence[str]
    rows: Sequence[Row]
    notes: Sequence[str] = ()

    def grouped_rows(self) -> list[Row]:
        """The rows, without the leading labels that repeat the row above."""
        grouped: list[Row] = []
        above: Sequence[str] = ()
        for labels, values in self.rows:
            same = 0
            while same < len(above) - 1 and labels[same] == above[same]:
                same += 1
            grouped.append(Row([""] * same + list(labels[same:]), values))
            above = labels
        return grouped

    def headings(self) -> list[str]:
        """To save width: all labels but the last, as a line above each row where they change."""
        groups = ["", *(", ".join(filter(None, row.labels[:-1])) for row in self.rows)]
        return [group if group != above else "" for above, group in pairwise(groups)]

    def pieces(self, rows: int, columns: int) -> Iterator["Table"]:
        """The table in parts of at most this many rows and columns of values."""
        starts = range(0, len(self.value_names), columns), range(0, len(self.rows), rows)
        for left, top in product(*starts):
            across = slice(left, left + columns)
            yield replace(
                self,
                title=self.title + (", continued" if left or top else ""),
                value_names=self.value_names[across],
                rows=[Row(row.labels, row.values[across]) for row in self.rows[top : top + rows]],
            )
