"""What raycert chose in reading a table, where the sweep did not say and the user may not know."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from raycert.data.table import Table
from raycert.data.table_numbers import Values
from raycert.sweep.dataset import STD, Dataset
from raycert.sweep.features import fixed_places
from raycert.sweep.unit_names import MOST_NAMED

_NAME_OF_AN_ID = re.compile(r"(?i:(.*[\W_])?(id|index|row))|.*[a-z]I[Dd]")
_LEAST_COUNTED_ROWS = 10
_LARGEST_EXACT = 2**24  # in float32


def remarks(spec: Dataset, table: Table, label: int, names: list[str], x: Values) -> Iterator[str]:
    if not (spec.x and spec.y):
        keys = " and ".join(f"'{key}'" for key in "xy" if not getattr(spec, key))
        yield (
            f"the labels are taken from '{table.names[label]}', and the features from "
            f"{listed(names)}: set {keys} to confirm or change that"
        )
    if not spec.x and (ids := [name for at, name in enumerate(names) if _is_id(name, x[:, at])]):
        yield f"{listed(ids)} may only number the rows: if so, list the other features as 'x'"
    if table.totals:
        yield f"the totals from {table.totals} on are left out"
    if spec.units == STD:
        yield (
            f"'units: std' takes its deviations from the {table.size:,} rows of {table.where}, "
            "not from the training data: to use others, write the units out"
        )
    is_large = np.maximum(x.max(0), -x.min(0)) >= _LARGEST_EXACT
    fixed = sorted(fixed_places(spec, len(names), names)) if is_large.any() else []
    if codes := [names[at] for at in fixed if is_large[at]]:
        yield (
            f"float32 rounds values above {_LARGEST_EXACT:,}, as in the fixed {listed(codes)}: if "
            "they are codes, the model sees other ones, so number them from 0"
        )


def listed(names: Sequence[str]) -> str:
    rest = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(f"'{name}'" for name in names[:MOST_NAMED]) + rest


def _is_id(name: str, values: Values) -> bool:
    counts_rows = len(values) >= _LEAST_COUNTED_ROWS and bool((np.diff(values) == 1).all())
    return counts_rows or bool(_NAME_OF_AN_ID.fullmatch(name))
