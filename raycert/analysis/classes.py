"""A series, class by class."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from raycert.analysis.seeds import Series


def by_class(series: Series) -> Iterator[tuple[int, Series]]:
    """Each true class, and the series of its planned examples alone."""
    labels = series.plan["label"].to_numpy()
    for label in np.unique(labels).tolist():
        rows = np.flatnonzero(labels == label)
        yield label, replace(series, curves=[curve.of_rows(rows) for curve in series.curves])
