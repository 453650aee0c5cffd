"""CSV and TSV tables as spreadsheets save them: under a title, with empty rows and columns."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median_high

import pyarrow as pa
import pyarrow.compute as pc

from raycert import locations
from raycert.data.files import csv_rows, reading
from raycert.data.table import Table, refuse_large
from raycert.errors import InputError
from raycert.sweep.features import matching

SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
MAX_BYTES = 256 * 2**20

Row = tuple[int, list[str]]  # with its number, as a spreadsheet shows it

_TOP_ROWS = 100  # among which the header is
_CELLS_AT_ONCE = 2**16
_LIKE_A_NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[.,]?\d[\d.,'\s]*(e[-+]?\d+)?|true|false", re.I)
# What pandas and R write above their row numbers, also after a second round trip.
_ABOVE_ROW_NUMBERS = re.compile(r"|Unnamed: 0(\.\d+)?")


def read_csv_table(location: str, expected: Sequence[str]) -> Table:
    """Every cell as text. The header is known by the `expected` names, and need not be there."""
    with reading(location, "a table"), locations.open_file(location) as file:
        if file.size() > MAX_BYTES:
            raise InputError(
                f"{location} passes the limit of {MAX_BYTES >> 20} MiB for a table in text: "
                "store it as Parquet, or store a random sample of its rows"
            )
    separator, rows = csv_rows(location)
    top = list(islice(rows, _TOP_ROWS))
    header, start = _header_and_start([cells for _, cells in top], expected)
    if start == len(top):
        raise InputError(f"{location} has no row of numbers: give each input a row")
    width = len(header) or max(len(cells) for _, cells in top[start:])
    numbers, columns = _columns(chain(top[start:], rows), width, location)
    names = header or [""] * width

    kept = [at for at in range(width) if names[at] or pc.any(pc.not_equal(columns[at], "")).as_py()]
    while header and kept and _ABOVE_ROW_NUMBERS.fullmatch(names[kept[0]]):
        if not names[kept[0]] and len(kept) > 1 and not names[kept[1]]:
            break  # several nameless columns are no row numbers
        del kept[0]
    return Table(
        location,
        [names[at] for at in kept],
        len(numbers),
        lambda places: [columns[kept[place]] for place in places],
        lambda row: f"row {numbers[row]}",
        may_have_decimal_commas=separator != ",",
    )


def _header_and_start(top: list[list[str]], expected: Sequence[str]) -> tuple[list[str], int]:
    """The header, which is empty if there is none, and the place of the first row under it."""
    if not top:
        return [], 0
    usual_width = median_high(map(_filled, top))
    wide = [at for at, cells in enumerate(top) if 2 * _filled(cells) >= usual_width]
    hits = {at: _expected_names(top, at, expected) for at in wide}
    header_at = max(wide, key=hits.__getitem__)
    if not hits[header_at]:
        first_data = next((at for at in wide if _is_mostly_numbers(top[at], usual_width)), None)
        above = wide[:1] if first_data is None else [at for at in wide if at < first_data]
        if not above:
            return [], first_data or 0
        header_at = above[-1]
    return top[header_at], header_at + 1


def _expected_names(top: list[list[str]], at: int, expected: Sequence[str]) -> int:
    """A word that recurs in its column, as the label 'y' does, is no name."""
    found = set(matching(top[at], expected))
    return sum(
        bool(_LIKE_A_NUMBER.fullmatch(cell)) or not _recurs(top, place, cell)
        for place, cell in enumerate(top[at])
        if cell in found
    )


def _recurs(top: list[list[str]], place: int, cell: str) -> bool:
    return sum(place < len(cells) and cells[place] == cell for cells in top) > 1


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _is_mostly_numbers(cells: list[str], usual_width: int) -> bool:
    numbers = sum(bool(_LIKE_A_NUMBER.fullmatch(cell)) for cell in cells)
    return 2 * numbers >= max(_filled(cells), usual_width)


def _columns(
    rows: Iterator[Row], width: int, location: str
) -> tuple["array[int]", list[pa.ChunkedArray]]:
    """The rows' numbers, and their cells by column. Arrow holds text in far less memory."""
    numbers = array("q")
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    while some := list(islice(rows, max(64, _CELLS_AT_ONCE // width))):
        numbers.extend(number for number, _ in some)
        refuse_large(len(numbers) * width, location)
        by_column = zip(*_of_width(some, width, location), strict=True)
        for column, cells in zip(chunks, by_column, strict=True):
            column.append(pa.array(cells, pa.string()))
    return numbers, [pa.chunked_array(column) for column in chunks]


def _of_width(rows: Iterable[Row], width: int, location: str) -> Iterator[list[str]]:
    for number, cells in rows:
        if any(cells[width:]):
            raise InputError(
                f"{location}, row {number}: it has more than the table's {width} columns: name "
                "every column, and put quotes round a value that holds the separator"
            )
        yield cells if len(cells) == width else (cells + [""] * width)[:width]
