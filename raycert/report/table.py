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
    deviation: str = ""  # over seeds, of which `text` is the mean

    @property
    def plus_minus(self) -> str:
        return f" ± {self.deviation}" if self.deviation else ""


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
    # A table for a paper has a heading over its radii. LaTeX keeps it whole where it can.
    radius_heading: str = ""
    leading: Sequence[str] = ()  # the `value_names` that are no radii
    caption: str = ""  # the user's, in place of the title
    label: str = ""  # by which LaTeX refers to it

    @property
    def top_lines(self) -> tuple[str, str]:
        """Under a caption the title stays, because it names the norm."""
        if not self.caption:
            return self.title, self.subtitle
        return self.caption, ". ".join(filter(None, [self.title, self.subtitle]))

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
