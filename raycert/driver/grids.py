"""Refusing data that is off the grid of a cell's noise, before any worker starts."""

from collections.abc import Iterable, Sequence

import numpy as np

from raycert.data import Examples
from raycert.errors import InputError
from raycert.maths import grid
from raycert.sweep.cells import Cell


def refuse_off_grid(cells: Sequence[Cell], examples: Examples, indices: Iterable[int]) -> None:
    """Looks at these examples only. Workers check every one that they sample."""
    noise_names = {cell.measure.levels: cell.noise_name for cell in cells if cell.measure.levels}
    if not noise_names:
        return
    units = cells[0].measure.units  # all cells share their dataset
    free = np.flatnonzero(units) if units else slice(None)  # a fixed feature may be off the grid
    for index in indices:
        try:
            x = examples.read(index).x[free]
        except InputError:
            continue  # it fails alone, when it is sampled
        for levels, noise_name in noise_names.items():
            try:
                grid.check(x, levels)
            except InputError as error:
                raise InputError(f"example {index} does not suit {noise_name}: {error}") from None
