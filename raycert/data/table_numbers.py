"""A table's features as numbers. One notation must fit the whole table, and leave no doubt."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raycert.data.table import Table
from raycert.errors import InputError

Values = NDArray[np.float32]

_GROUPING = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{THIN SPACE}\u2019"
_ACCOUNTANTS_NEGATIVE = r"^(?:\((.+)\)|(.+)-)$"  # (5) or 5-
_SHOWN = 40  # characters of a cell


class _Notation(NamedTuple):
    decimal: str
    thousands: str

    @property
    def pattern(self) -> str:
        decimal, marks = f"[{self.decimal}]", f"[{self.thousands}{_GROUPING}]"
        whole = rf"(\d+|[1-9]\d{{0,2}}({marks}\d{{3}})+)"
        return rf"^[-+]?({whole}({decimal}\d*)?|{decimal}\d+)(e[-+]?\d+)?$"


_POINT, _COMMA = _Notation(".", ","), _Notation(",", ".")


def as_numbers(table: Table, places: list[int], remedy: str) -> Values:
    """A row for each of the table's. `remedy` is for a column that holds no numbers at all."""
    columns = [
        _plain(table, place, column, remedy)
        for place, column in zip(places, table.columns(places), strict=True)
    ]
    texts = [column for column in columns if column.type == pa.string()]
    has_commas = any(pc.any(pc.match_substring(text, ",")).as_py() for text in texts)
    by_point = by_comma = _read(columns, _POINT)
    if has_commas or table.may_have_decimal_commas:
        by_comma = _read(columns, _COMMA)
    fits_point, fits_comma = np.isfinite(by_point), np.isfinite(by_comma)
    if fits_point.all() != fits_comma.all():
        return by_point if fits_point.all() else by_comma

    def first(is_found: NDArray[np.bool_]) -> tuple[int, int, str]:
        row, at = divmod(int(is_found.argmax()), len(places))
        content = columns[at][row].as_py()
        return row, places[at], "" if content is None else str(content)[:_SHOWN]

    if not (fits_either := fits_point | fits_comma).all():
        row, place, text = first(~fits_either)
        cause = f"'{text}' is no usable number" if text else "it is blank"
        if fits_either[:, places.index(place)].any():
            remedy = "write a plain number there, or remove the row"
        raise table.error_at(row, place, f"{cause}: {remedy}")
    if not fits_point.all():
        (row, place, text), (*other, other_text) = first(~fits_point), first(~fits_comma)
        raise table.error_at(
            row,
            place,
            f"'{text}' needs a decimal comma, but '{other_text}' in {table.cell_name(*other)} "
            "needs a decimal point: write all numbers in one way",
        )
    if (differs := by_point != by_comma).any():
        row, place, text = first(differs)
        raise table.error_at(
            row,
            place,
            f"the mark in '{text}' may stand for decimals or for thousands, and no other number "
            "tells which: save the table without thousands marks, and with other than 3 decimals",
        )
    return by_point


def _plain(table: Table, place: int, column: pa.ChunkedArray, remedy: str) -> pa.ChunkedArray:
    """As text, or as float64."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return column.cast(pa.string())
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    if not any(test(kind) for test in (*tests, pa.types.is_null)):
        raise InputError(
            f"{table.column_name(place)} of {table.where} holds {kind}, not numbers: {remedy}"
        )
    return column.cast(kind).cast(pa.float64(), safe=False)


def _read(columns: list[pa.ChunkedArray], notation: _Notation) -> Values:
    """With NaN for a cell that is no number in this notation."""
    values = np.empty((len(columns[0]), len(columns)), np.float32)
    for at, column in enumerate(columns):
        numbers = _parsed(column, notation) if column.type == pa.string() else column
        with np.errstate(over="ignore"):
            values[:, at] = numbers.to_numpy()
    return values


def _parsed(text: pa.ChunkedArray, notation: _Notation) -> pa.ChunkedArray:
    has_thousands = pc.any(pc.match_substring(text, notation.thousands)).as_py()
    if not has_thousands:
        with suppress(pa.ArrowInvalid):  # most columns are plain, and need none of the rest
            return pc.replace_substring(text, notation.decimal, ".").cast(pa.float64())
    text = pc.replace_substring(pc.utf8_lower(text), "\N{MINUS SIGN}", "-")
    text = pc.replace_substring_regex(text, _ACCOUNTANTS_NEGATIVE, r"-\1\2")
    text = pc.if_else(pc.equal(text, "true"), "1", pc.if_else(pc.equal(text, "false"), "0", text))
    text = pc.if_else(pc.match_substring_regex(text, notation.pattern), text, None)
    digits = pc.replace_substring_regex(text, f"^[+]|[{notation.thousands}{_GROUPING}]", "")
    return pc.replace_substring(digits, notation.decimal, ".").cast(pa.float64())
