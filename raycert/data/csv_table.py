"""CSV and TSV tables as spreadsheets save them: under a title, with empty rows and columns."""

import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from statistics import median_low

import pyarrow as pa
import pyarrow.compute as pc

from raycert import locations
from raycert.data.csv_header import Expected, header_and_start, is_number
from raycert.data.files import Row, csv_rows, reading
from raycert.data.table import Table, refuse_large
from raycert.data.table_totals import rows_above_totals
from raycert.errors import InputError
from raycert.sweep.features import matching

SUFFIXES = (".csv", ".tsv", ".tab", ".txt")
MAX_BYTES = 256 * 2**20

_TOP_ROWS = 100  # among which the header is
_CELLS_AT_ONCE = 2**16
# What pandas and R write above their row numbers, also after a second round trip.
_ABOVE_ROW_NUMBERS = re.compile(r"|Unnamed: 0(\.\d+)?")


def read_csv_table(location: str, expected: Expected) -> Table:
    """Every cell as text. A title above the table and totals at its foot are left out."""
    with reading(location, "a table"), locations.open_file(location) as file:
        if file.size() > MAX_BYTES:
            raise InputError(
                f"{location} passes the limit of {MAX_BYTES >> 20} MiB for a table in text: "
                "store it as Parquet, or store a random sample of its rows"
            )
    separator, rows = csv_rows(location)
    top = list(islice(rows, _TOP_ROWS))
    header, start = header_and_start(top, expected, location)
    if start == len(top):
        raise InputError(f"{location} has no row of numbers: give each input a row")
    lengths = [len(cells) for _, cells in top[start:]]
    width = len(header) or max(lengths)
    inputs = _of_width(chain(top[start:], rows), header, width, median_low(lengths), location)
    numbers, columns = _columns(inputs, width, location)
    names = header or [""] * width

    whole = Table(
        location,
        names,
        len(numbers),
        lambda places: [columns[place] for place in places],
        lambda row: f"row {numbers[row]}",
        may_have_decimal_commas=separator != ",",
    )
    known = matching(names, [*expected.stated, *expected.usual])
    size = rows_above_totals(whole, [at for at, name in enumerate(names) if name in known])
    filled = [pc.any(pc.not_equal(column[:size], "")).as_py() for column in columns]
    kept = [at for at in range(width) if names[at] or filled[at]]
    while header and kept and _ABOVE_ROW_NUMBERS.fullmatch(names[kept[0]]):
        if not names[kept[0]] and len(kept) > 1 and not names[kept[1]]:
            break  # several nameless columns are no row numbers
        del kept[0]
    return replace(
        whole,
        names=[names[at] for at in kept],
        size=size,
        read=lambda places: [columns[kept[place]][:size] for place in places],
        totals=whole.row_name(size) if size < whole.size else None,
    )


def _columns(
    rows: Iterator[Row], width: int, location: str
) -> tuple["array[int]", list[pa.ChunkedArray]]:
    """The rows' numbers, and their cells by column. Arrow holds text in far less memory."""
    numbers = array("q")
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    while True:
        cells: list[str] = []  # flat, since many small lists keep the garbage collector busy
        for number, row in islice(rows, max(64, _CELLS_AT_ONCE // width)):
            numbers.append(number)
            cells += row
        if not cells:
            return numbers, [pa.chunked_array(column) for column in chunks]
        refuse_large(len(numbers) * width, location)
        for place, column in enumerate(chunks):
            column.append(pa.array(cells[place::width], pa.string()))


def _of_width(
    rows: Iterable[Row], header: list[str], width: int, usual_length: int, location: str
) -> Iterator[Row]:
    # A row that is longer than the others has its cells shifted, even if its last ones are empty.
    longest = max(width, usual_length)
    is_header_in_words = not all(map(is_number, header))
    for number, cells in rows:
        if len(cells) > longest or any(cells[width:]):
            raise InputError(
                f"{location}, row {number}: it has more than the table's {width} columns: name "
                "every column, and put quotes round a value that holds the separator"
            )
        if is_header_in_words and cells == header:
            raise InputError(
                f"{location}, row {number}: the header stands here again: remove it, and the "
                "rows below it too if they were pasted twice"
            )
        yield number, cells if len(cells) == width else (cells + [""] * width)[:width]
