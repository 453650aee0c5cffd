"""Rows that sum a table up, and are no examples."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from raycert.data.csv_header import is_number
from raycert.data.table import Table
from raycert.data.table_numbers import Values
from raycert.errors import InputError
from raycert.sweep.spellings import is_total

_FOOT_ROWS = 4
_ROUNDING = 1e-3  # of a sum as a spreadsheet shows it
_LEAST_TERMS = 6  # fewer numbers may add up by chance


def rows_above_totals(table: Table, known_places: list[int]) -> int:
    """Of a table in text, whose last rows may begin with a word like 'Total'.

    `known_places` are the columns that the sweep wants. Among them, one of words holds the labels.
    """
    columns, size = table.columns(list(range(len(table.names)))), table.size
    while size > 1:
        cells = (column[size - 1].as_py() for column in columns)
        place, word = next(((at, cell) for at, cell in enumerate(cells) if cell), (0, ""))
        if not is_total(word):
            break
        above = columns[place][: size - 1]
        is_label = place in known_places and not is_number(above[0].as_py())
        is_category = "total" not in word.lower() and pc.index(above, word).as_py() >= 0
        if is_label or is_category:  # as 'average' is, beside 'good' and 'poor'
            break
        if 0 <= (row := _first(above, r"total:?$")) < size - _FOOT_ROWS:
            raise table.error_at(row, place, "it looks like a subtotal: remove such rows")
        size -= 1
    return size


def refuse_sums(table: Table, x: Values) -> None:
    """Totals under another word, or under none, are known by their arithmetic."""
    for row in range(max(2, len(x) - _FOOT_ROWS), len(x)):
        above = x[:row]
        is_sum = np.isclose(x[row], above.sum(0, dtype=np.float64), rtol=_ROUNDING, atol=0)
        is_sum &= np.abs(x[row]) > np.maximum(above.max(0), -above.min(0))
        if 2 * is_sum.sum() >= len(is_sum) and np.count_nonzero(above[:, is_sum]) >= _LEAST_TERMS:
            raise InputError(
                f"{table.where}, {table.row_name(row)}: it holds the sums of the rows above it: "
                "remove it or, if it is an example, move it to the top"
            )


def _first(column: pa.ChunkedArray, pattern: str) -> int:
    """The first row that matches, or -1."""
    return int(pc.index(pc.match_substring_regex(column, pattern, ignore_case=True), True).as_py())
