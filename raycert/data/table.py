"""A table with a column for each feature, whatever it is stored as."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from raycert.errors import InputError
from raycert.sweep.features import places_of
from raycert.sweep.fields import suggest

MAX_VALUES = 100_000_000  # every worker holds a whole table


@dataclass(frozen=True)
class Table:
    where: str
    names: Sequence[str]  # "" for a column that has none
    size: int
    read: Callable[[list[int]], list[pa.ChunkedArray]]  # the columns at these places
    row_name: Callable[[int], str] = "row {} (counted from 0)".format
    may_have_decimal_commas: bool = False  # as where commas do not separate the columns
    totals: str | None = None  # names the first row of totals, if such rows were left out

    def columns(self, places: list[int]) -> list[pa.ChunkedArray]:
        refuse_large(self.size * len(places), self.where)
        return self.read(places)

    def places_of(self, names: Sequence[str], remedy: str | None = None) -> list[int]:
        """As `place_of`, without a search for each of thousands of names."""
        counts = Counter(self.names)
        unique = {name: place for place, name in enumerate(self.names) if counts[name] == 1}
        return [unique[name] if name in unique else self.place_of(name, remedy) for name in names]

    def place_of(self, name: str, remedy: str | None = None) -> int:
        found = places_of(name, self.names)
        if len(found) > 1:
            raise InputError(f"{self.where} has two columns called '{name}': rename one")
        if not found:
            remedy = remedy or suggest(name, filter(None, self.names[:200]))
            raise InputError(f"{self.where} has no column '{name}': {remedy}")
        return found[0]

    def column_name(self, place: int) -> str:
        return f"column '{self.names[place]}'" if self.names[place] else f"column {place + 1}"

    def cell_name(self, row: int, place: int) -> str:
        return f"{self.row_name(row)}, {self.column_name(place)}"

    def error_at(self, row: int, place: int, text: str) -> InputError:
        return InputError(f"{self.where}, {self.cell_name(row, place)}: {text}")


def names_without_index(schema: pa.Schema) -> list[str]:
    """pandas stores a frame's index as further columns, which are no features."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return [name for name in schema.names if name not in index]


def refuse_large(values: int, where: str) -> None:
    if values > MAX_VALUES:
        raise InputError(
            f"{where} passes the limit of {MAX_VALUES:,} values for a table: store a random "
            "sample of its rows, or Parquet with each row's features in one column of lists"
        )
