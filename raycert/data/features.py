"""What a dataset tells about its features: their names, and their deviations if they are wanted."""

import numpy as np

from raycert.data.examples import CHUNK_BYTES, Examples
from raycert.sweep.dataset import STD, Dataset
from raycert.sweep.features import Features

_DIGITS = 3  # few enough to read, and to come out the same on every machine


def features_of(spec: Dataset, examples: Examples) -> Features:
    storage = examples.storage
    class_names = tuple(storage.class_names) if storage.feature_names else ()
    needs_deviations = spec.units == STD and len(examples.shape) == 1
    deviations = _deviations(examples) if needs_deviations else None
    return Features(storage.feature_names, class_names or None, deviations)


def _deviations(examples: Examples) -> tuple[float, ...]:
    """Over the whole dataset, so that another subset has the same units."""
    (size,) = examples.shape
    # Sums are of differences from one example, or a large mean would swamp a small deviation.
    origin = examples.read(0).x.astype(np.float64)
    sums, squares, rows = np.zeros(size), np.zeros(size), max(1, CHUNK_BYTES // (8 * size))
    for start in range(0, examples.size, rows):
        differences = examples.inputs(np.arange(start, min(start + rows, examples.size))) - origin
        sums += differences.sum(0)
        squares += (differences**2).sum(0)
    variances = np.maximum(squares / examples.size - (sums / examples.size) ** 2, 0)
    return tuple(float(f"{deviation:.{_DIGITS}g}") for deviation in np.sqrt(variances))
