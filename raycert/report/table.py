"""A table in no format yet. All its text is plain: each format escapes it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple


class Value(NamedTuple):
    text: str
    mark: str = ""  # one character, which a note explains
    best: bool = False
    detail: str = ""  # an interval, or the level that won
    brief: str = ""  # the detail in short, for the terminal and LaTeX


class Row(NamedTuple):
    labels: Sequence[str]
    values: Sequence[Value]

    @property
    def has_details(self) -> bool:
        return any(value.brief for value in self.values)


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

    def with_columns(self, columns: slice) -> "Table":
        """The table with all its labels, and only these columns of values."""
        rows = [Row(row.labels, row.values[columns]) for row in self.rows]
        return replace(self, value_names=self.value_names[columns], rows=rows)


def distinct_notes(tables: Sequence[Table], others: Iterable[str]) -> list[str]:
    """The tables' notes and then the others, each once."""
    own = [note for table in tables for note in table.notes]
    return list(dict.fromkeys([*own, *others]))
