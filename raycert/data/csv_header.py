"""Which row of a table in text is its header. A row that may be an input is never passed over."""

import re
from collections.abc import Sequence
from statistics import median_high
from typing import NamedTuple

from raycert.data.files import Row
from raycert.data.table_labels import MISSING
from raycert.errors import InputError
from raycert.sweep.features import matching

_LIKE_A_NUMBER = re.compile(
    r"[-+\N{MINUS SIGN}(]?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?[-)]?|true|false", re.I
)
_FEW_NUMBERS = 3  # so many may equal the features' names by chance


class Expected(NamedTuple):
    """What is known of a header before the file is read."""

    stated: Sequence[str]  # the names that the sweep or the run gives
    usual: Sequence[str]  # those that the labels may have, if theirs is not stated
    is_optional: bool


def header_and_start(top: list[Row], expected: Expected, where: str) -> tuple[list[str], int]:
    """The header, which is empty if there is none, and the place of the first input in `top`."""
    if not top:
        return [], 0
    rows = [cells for _, cells in top]
    width = median_high(len(_filled(cells)) for cells in rows)
    wide = [at for at, cells in enumerate(rows) if 2 * len(_filled(cells)) >= width]
    first_full = next((at for at in wide if _is_full_of_numbers(rows[at], width)), len(rows))
    # Further down, a row of numbers is an input, whatever names its values happen to match.
    candidates = [at for at in wide if at <= first_full or not _numbers(rows[at])]
    hits = {at: _expected_names(rows, at, expected) for at in candidates}
    at = max(hits, key=hits.__getitem__)
    if hits[at]:
        if first_full < at:
            raise InputError(
                f"{where}, row {top[first_full][0]}: it holds numbers, but stands above the header "
                f"in row {top[at][0]}: move it below, or remove it"
            )
        if expected.is_optional and len(rows[at]) == _numbers(rows[at]) <= _FEW_NUMBERS:
            raise _in_doubt(top[at], where)
        return rows[at], at + 1

    start = next((at for at, cells in enumerate(rows) if _may_be_input(cells, width)), None)
    long = [at for at in wide if len(rows[at]) >= width]
    above = long[:1] if start is None else [at for at in long if at < start]
    if above:
        if expected.is_optional and _numbers(rows[above[-1]]):
            raise _in_doubt(top[above[-1]], where)
        return rows[above[-1]], above[-1] + 1
    if expected.is_optional and _counts_columns(rows[start or 0]):
        raise _in_doubt(top[start or 0], where)
    return [], start or 0


def is_number(cell: str) -> bool:
    return bool(_LIKE_A_NUMBER.fullmatch(cell))


def _expected_names(rows: list[list[str]], at: int, expected: Expected) -> int:
    cells = rows[at]
    wanted = [*expected.stated, *expected.usual]
    if _is_labelled_input(rows, at):
        wanted = list(expected.stated)
    words = {cell for cell in matching(cells, wanted) if not is_number(cell)}
    # A word that other rows have in the same column, as with the label 'y', is no name.
    others = [row for row in rows if row != cells]
    count = sum(word not in _column(others, cells.index(word)) for word in words)
    numbers = set(filter(is_number, expected.stated))
    return count + (len(numbers) if numbers <= set(cells) else 0)


def _is_labelled_input(rows: list[list[str]], at: int) -> bool:
    """Whether the row is numbers and one word, like the next: '0.5,3,y' above '1.5,2,n'."""
    cells, below = rows[at], rows[at + 1 : at + 2]
    numbers = list(filter(is_number, cells))
    if not numbers or not below or _counts_columns(numbers):
        return False
    return list(map(is_number, cells)) == list(map(is_number, below[0]))


def _counts_columns(cells: list[str]) -> bool:
    """As in the header that pandas writes for columns with no names."""
    filled = _filled(cells)
    return len(filled) > 1 and all(cell == str(place) for place, cell in enumerate(filled))


def _may_be_input(cells: list[str], width: int) -> bool:
    """Even a broken one, which must be refused and not be taken for a title."""
    filled = _filled(cells)
    values = _numbers(cells) + sum(cell.lower() in MISSING for cell in filled)
    return values == len(filled) or 2 * values >= max(len(filled), width)


def _is_full_of_numbers(cells: list[str], width: int) -> bool:
    return 2 * _numbers(cells) > max(len(_filled(cells)), width)


def _column(rows: list[list[str]], place: int) -> list[str]:
    return [cells[place] for cells in rows if place < len(cells)]


def _filled(cells: list[str]) -> list[str]:
    return list(filter(None, cells))


def _numbers(cells: list[str]) -> int:
    return sum(map(is_number, cells))


def _in_doubt(row: Row, where: str) -> InputError:
    return InputError(
        f"{where}, row {row[0]}: it may be the header or an input: begin the file with a header "
        "that names the features in words, or store the table as Parquet"
    )
