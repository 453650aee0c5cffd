"""A table in no format yet. All its text is plain: each format escapes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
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
    notes: Sequence[str] = field(default=())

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
