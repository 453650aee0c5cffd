"""Rows that were copied, as against rows that are equal because the features take few values."""

import math

import numpy as np
from numpy.typing import NDArray

from raycert.data.shards import TOLERATED_SHARE
from raycert.data.table import Table
from raycert.data.table_numbers import Values
from raycert.errors import InputError

_NO_CHANCE = 1e-9
_DEVIATIONS = 3  # of a count of distinct rows, which varies by at most about its root
_MANY_DISTINCT_ROWS = 20  # are all held an even number of times once in a million


def refuse_repeated_block(table: Table, x: Values) -> None:
    """Refuse a table that begins again, and goes on as before to its end."""
    content, row_bytes = x.tobytes(), x[0].nbytes
    # If a period fits twice, the first half's next occurrence gives the shortest one.
    shift = content.find(memoryview(content)[: math.ceil(len(x) / 2) * row_bytes], 1)
    if shift < 0:
        return
    period = math.lcm(shift, row_bytes) // row_bytes
    if 2 * period > len(x) or not np.array_equal(x[period:], x[:-period]):
        return
    counts = _counts(x[:period])
    log_chance = float(counts @ np.log(counts / period))  # that random rows would repeat them
    if log_chance < math.log(_NO_CHANCE):
        raise InputError(
            f"{table.where}, {table.row_name(period)}: from here the table repeats its first "
            f"{period:,} rows, which would count twice: remove the copy"
        )


def repeat_beyond_chance(x: Values) -> bool:
    """Whether fewer rows are distinct than if each column were shuffled, or all are multiplied."""
    counts = _counts(x)
    if len(counts) >= _MANY_DISTINCT_ROWS and np.gcd.reduce(counts) > 1:
        return True
    by_chance = len(_counts(np.random.default_rng(0).permuted(x, axis=0)))
    spread = _DEVIATIONS * math.sqrt(min(by_chance, len(x) - by_chance))
    return by_chance - len(counts) > spread + TOLERATED_SHARE * len(x)


def _counts(x: Values) -> NDArray[np.intp]:
    """How often each distinct row stands."""
    rows = np.ascontiguousarray(x).view(f"V{x[0].nbytes}")
    return np.unique(rows, return_counts=True)[1]
