"""Tables that are in memory: a DataFrame, an Arrow table, or rows that name their values."""

from typing import Any

import numpy as np
import pyarrow as pa

from raycert.data.table import Table
from raycert.errors import InputError

_WHERE = "the table"


def is_frame(items: Any) -> bool:
    if _is_list_of_rows(items):
        return any(_keys(item) is not None for item in items)
    return _keys(items) is not None


def as_table(frame: Any) -> Table:
    """A mapping, namedtuple or pandas Series holds one row, or a column under each name."""
    frame = _by_column(frame) if _is_list_of_rows(frame) else _indexed_by_name(frame)
    keys = _keys(frame) or []
    if not keys or not (size := len(np.atleast_1d(frame[keys[0]]))):
        raise InputError("there is nothing to prepare: give at least one row")

    def column(key: Any) -> pa.ChunkedArray:
        values = frame[key]
        try:
            found = pa.array([values] if np.ndim(values) == 0 else values, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError):  # values of several types
            found = pa.array([str(value) for value in np.atleast_1d(values)])
        if len(found) != size:
            raise InputError(f"the columns of {_WHERE} differ in length: give each row every value")
        return found if isinstance(found, pa.ChunkedArray) else pa.chunked_array([found])

    names = [str(key).strip() for key in keys]
    return Table(_WHERE, names, size, lambda places: [column(keys[place]) for place in places])


def _is_list_of_rows(items: Any) -> bool:
    return isinstance(items, list | tuple) and not hasattr(items, "_fields")


def _keys(item: Any) -> list[Any] | None:
    """The names of its columns or values, if it has any."""
    if isinstance(item, pa.Table | pa.RecordBatch):
        return list(item.column_names)
    if isinstance(item, np.ndarray | np.void):
        return list(item.dtype.names) if item.dtype.names else None
    if hasattr(item, "_fields"):
        return list(item._fields)
    if hasattr(item, "keys"):
        return list(item.keys())
    return list(item.columns) if hasattr(item, "columns") else None


def _indexed_by_name(item: Any) -> Any:
    return item._asdict() if hasattr(item, "_fields") else item


def _by_column(rows: Any) -> dict[Any, list[Any]]:
    named = []
    for at, row in enumerate(map(_indexed_by_name, rows)):
        if (keys := _keys(row)) is None:
            raise InputError(
                f"row {at} of {_WHERE} does not name its values, but others do: give all in one way"
            )
        named.append({key: row[key] for key in keys})
    return {key: [row.get(key) for row in named] for key in named[0]}
