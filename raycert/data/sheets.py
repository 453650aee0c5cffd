"""Small text tables, as spreadsheets save them."""

import csv
import io

from raycert.data.files import plain, read_bytes, reading
from raycert.errors import InputError


def read_text(location: str) -> str:
    with reading(location, "text"):
        content = read_bytes(location)
    try:
        return plain(content.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{location} is not in UTF-8: save it again as UTF-8") from None


def read_sheet(location: str) -> list[tuple[int, list[str]]]:
    """Each row that is not empty, with its line number and without spaces around its cells."""
    text = read_text(location)

    def rows(separator: str) -> list[tuple[int, list[str]]]:
        lines = io.StringIO(text, newline="")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        found = ((reader.line_num, [cell.strip() for cell in row]) for row in reader)
        return [(line, row) for line, row in found if any(row)]

    try:
        # The separator is the one that splits the most rows. Names hold commas, so those go last.
        return max(map(rows, "\t;|,"), key=lambda table: sum(len(row) > 1 for _, row in table))
    except csv.Error as error:
        raise InputError(f"{location} is not a CSV file ({error}): save it again") from None
