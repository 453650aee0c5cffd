"""Finding a log's separator and columns, from its header or, where it has none, from its rows."""

import csv
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from raycert.errors import InputError
from raycert.logs.facts import PREFIX, check_columns, usual_spelling
from raycert.report.wording import printable

KEYS = ("idx", "label", "predict")
RADIUS = "radius"
USUAL = (*KEYS, RADIUS, "correct", "time")
SEPARATORS = "\t,;| "
HEADER_WITHIN = 100  # lines

_LONGEST_HEADER = 10_000  # characters
# What Python prints for a number that is still in its array: tensor([7], device='cuda:0'), [7].
_WRAPPED = re.compile(
    r"(?:tensor|array|np\.\w+)\(\[* *([^\s,\[\]()]+) *\]*(?:, *\w+=.*)?\)|\[+([^\s\[\]]+)\]+"
)
_FLAGS = {"true": "1", "false": "0"}


class Header(NamedTuple):
    start: int  # the index of the first line that may be a row
    separator: str
    names: list[str]
    radius: str  # the name of the column with the radii

    def is_repeated_in(self, fields: list[str]) -> bool:
        """A job that was resumed writes its header again."""
        return _names(fields[:1]) == self.names[:1] and _names(fields) == self.names


def find_header(lines: Sequence[str], name: str, column: str | None) -> Header:
    """`column` is the user's name for the radii's column."""
    (radius,) = _names([column.strip() if column else RADIUS])
    for at, line in enumerate(lines[:HEADER_WITHIN]):
        for separator in SEPARATORS:
            names = _names(fields_of(line[:_LONGEST_HEADER], separator))
            if all(names.count(key) == 1 for key in KEYS):
                _check(names, radius, name)
                # Above the header stands a title, or the rows of a job that then wrote one.
                rows_above = (n for n in range(at) if _is_row(lines[n], separator, names))
                return Header(next(rows_above, at + 1), separator, names, radius)
    if column is None and (header := _without_header(lines)):
        return header
    raise InputError(
        f"{name} is not a certification log: it needs a header line that names the columns "
        f"{', '.join(KEYS)} and {radius}, once each"
    )


def fields_of(line: str, separator: str) -> list[str]:
    if separator == " ":
        return line.split()
    fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [field.strip() for field in fields]


def unwrapped(field: str) -> str:
    found = _WRAPPED.fullmatch(field)
    return (found[1] or found[2]) if found else field


def _names(fields: list[str]) -> list[str]:
    return [usual_spelling(field.lower()) for field in fields]


def _check(names: list[str], radius: str, name: str) -> None:
    try:
        check_columns(names)
    except ValueError as error:
        raise InputError(printable(f"{name}: {error}")) from None
    if radius != RADIUS and any(column.startswith(PREFIX) for column in names):
        raise InputError(f"{name} was exported by raycert, so it has its radii: leave --column out")
    others = [column for column in names if column and column not in (*KEYS, "correct", "time")]
    if others.count(radius) != 1:
        choice = f"name it with --column ({', '.join(others[:20])})" if others else "add one"
        raise InputError(
            printable(
                f"{name} is not a certification log as it stands: it has no single column "
                f"'{radius}' with the radii: {choice}"
            )
        )


def _is_row(line: str, separator: str, names: Sequence[str]) -> bool:
    fields = dict(zip(names, fields_of(line[:_LONGEST_HEADER], separator), strict=False))
    return all(re.fullmatch(r"-?[0-9]+(\.0*)?", unwrapped(fields.get(key, ""))) for key in KEYS)


def _without_header(lines: Sequence[str]) -> Header | None:
    """The usual columns, if the first rows fit them. A title might be a header of other columns."""
    first_lines = [line[:_LONGEST_HEADER] for line in lines[:HEADER_WITHIN] if line.strip()]
    for separator in SEPARATORS:
        if first_lines and _is_row(first_lines[0], separator, USUAL):
            rows = [fields_of(line, separator) for line in first_lines]
            width = len(rows[0])
            whole_rows = [list(map(unwrapped, row)) for row in rows if len(row) == width]
            if width in (len(USUAL) - 1, len(USUAL)) and _has_correct_column(whole_rows):
                return Header(0, separator, list(USUAL[:width]), RADIUS)
    return None


def _has_correct_column(rows: list[list[str]]) -> bool:
    """Whether the fifth column says if the second and third agree, row by row or as a total."""
    agree = [int(row[1] == row[2]) for row in rows]
    logged = [_FLAGS.get(row[4].lower(), row[4]) for row in rows]
    return logged in (list(map(str, agree)), list(map(str, accumulate(agree))))
