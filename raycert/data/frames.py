"""Tables that are in memory: a DataFrame, an Arrow table, or mappings from names to values."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from raycert.data.table import Table
from raycert.errors import InputError

_WHERE = "the table"


def is_frame(items: Any) -> bool:
    if isinstance(items, list | tuple):
        return bool(items) and isinstance(items[0], Mapping)
    return hasattr(items, "columns") or hasattr(items, "keys")


def as_table(frame: Any) -> Table:
    """A mapping or a pandas Series holds either one row, or a column under each name."""
    if isinstance(frame, list | tuple):
        frame = {name: [row.get(name) for row in frame] for name in frame[0]}
    if isinstance(frame, pa.Table | pa.RecordBatch):
        keys = frame.column_names
    else:
        keys = list(frame.columns if hasattr(frame, "columns") else frame.keys())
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
