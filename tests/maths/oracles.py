"""Reference tables, and textbook formulas in mpmath with no care for cancellation."""

import csv
import math
from pathlib import Path

import mpmath as mp


def reference_rows(name):
    with (Path(__file__).parent / "reference" / f"{name}_reference.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert rows
    return rows


@mp.workdps(80)
def budget(order, a, b):
    """Return the Renyi divergence that two classes of mass a > b need to tie."""
    a, b = mp.mpf(a), mp.mpf(b)
    if order == math.inf:
        return -mp.log(1 - a + b)
    power = 1 - mp.mpf(order)
    mean = ((a**power + b**power) / 2) ** (1 / power) if power else mp.sqrt(a * b)
    return -mp.log(1 - a - b + 2 * mean)
