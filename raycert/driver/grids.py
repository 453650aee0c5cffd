"""Refusing data that is off the grid of a cell's noise, before any worker starts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from raycert.data import Examples
from raycert.errors import InputError
from raycert.maths import grid
from raycert.sweep.cells import Cell


def refuse_off_grid(cells: Sequence[Cell], examples: Examples, indices: Sequence[int]) -> None:
    """Looks at these examples only. Workers check every one that they sample."""
    noise_names = {cell.measure.levels: cell.noise_name for cell in cells if cell.measure.levels}
    if not noise_names:
        return
    units = cells[0].measure.units  # all cells share their dataset
    free = np.flatnonzero(units) if units else slice(None)  # a fixed feature may be off the grid
    for index, x in _readable(examples, indices):
        for levels, noise_name in noise_names.items():
            try:
                grid.check(x[free], levels)
            except InputError as error:
                raise InputError(f"example {index} does not suit {noise_name}: {error}") from None


def _readable(
    examples: Examples, indices: Sequence[int]
) -> Iterator[tuple[int, NDArray[np.float32]]]:
    with examples.prefetching(indices) as read:
        for index in indices:
            with suppress(InputError):  # it fails alone, when it is sampled
                yield index, read(index).x
