"""Datasets that are stored as numbers."""

import math
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from raycert.data.class_map import read_class_map
from raycert.data.examples import (
    BOUNDS_OF_8_BITS,
    CHUNK_BYTES,
    Example,
    Examples,
    Indices,
    Labels,
    Storage,
    digest,
)
from raycert.data.files import reading
from raycert.data.inputs import as_inputs, shaped
from raycert.data.labels import as_labels, usable_labels
from raycert.data.limits import MAX_PIXELS, MAX_VALUES, refuse_large_input, refuse_many_examples
from raycert.data.rows import Rows
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset

# The keys that say how to read arrays, wherever they are stored.
ARRAY_KEYS = ("layout", "class_map", "resize", "interpolation", "crop", "background")

Take = Callable[[Indices], tuple[NDArray[Any], NDArray[Any]]]


class Arrays(Examples):
    """Examples whose stored inputs and labels `take` gives, a batch at a time."""

    def __init__(
        self,
        spec: Dataset,
        where: str,
        size: int,
        take: Take,
        storage: Storage,
        layout: str | None = None,
        first: int = 0,  # the first example that can be read
    ) -> None:
        if not size:
            raise InputError(f"{where} holds no examples: check how it was made")
        refuse_many_examples(size, where)
        self._spec, self._where, self._take = spec, where, take
        self._layout = layout or spec.layout
        self._class_map = read_class_map(spec.class_map)
        with reading(where, "a dataset"):
            sample, _ = take(np.array([first]))
        self.size, self.storage = size, storage
        self.shape = shaped(sample, spec, self._layout, where).shape[1:]
        example_bytes = 4 * max(sample.size, math.prod(self.shape), 16)  # as float32
        self._chunk_rows = max(1, CHUNK_BYTES // example_bytes)
        self._is_divided_by_255 = sample.dtype == np.uint8 and spec.bounds == (0, 1)
        self.is_8_bit = sample.dtype == np.uint8 and spec.bounds in BOUNDS_OF_8_BITS

    @classmethod
    def of(
        cls,
        spec: Dataset,
        where: str,
        x: Rows | NDArray[Any],
        y: Rows | NDArray[Any],
        files: int,
        layout: str | None = None,
        check: Callable[[], None] = lambda: None,
    ) -> Self:
        if not x.shape or x.shape[:1] != y.shape[:1]:
            raise InputError(
                f"{where} has inputs of shape {x.shape} and labels of shape {y.shape}: "
                "both must have one row for each example"
            )
        # Before a row is read, since a file's header can claim any shape.
        limit = MAX_PIXELS if spec.resize or spec.crop else MAX_VALUES
        refuse_large_input(x.shape[1:], f"an example of {where}", limit)
        refuse_large_input(y.shape[1:], f"a label of {where}")

        def labels(rows: Indices) -> Labels:
            with reading(where, "a dataset"):
                return usable_labels(y[rows], read_class_map(spec.class_map))

        at_once = x.reads_at_once if isinstance(x, Rows) else 1
        storage = Storage(files, labels, check=check, reads_at_once=at_once)
        return cls(spec, where, x.shape[0], lambda rows: (x[rows], y[rows]), storage, layout)

    def _read(self, index: int) -> Example:
        x, labels, digests = self._batch(np.array([index]))
        return Example(x[0], int(labels[0]), digests[0])

    def _survey(self, indices: Indices) -> tuple[Labels, list[str]]:
        labels, digests, largest = np.empty(len(indices), np.int64), [], np.float32(0)
        for start in range(0, len(indices), self._chunk_rows):
            chunk = slice(start, start + self._chunk_rows)
            x, labels[chunk], found = self._batch(indices[chunk])
            digests += found
            largest = max(largest, x.max())
        if self._is_divided_by_255 and largest == np.float32(1) / 255:
            raise InputError(
                f"{self._where} holds only 0 and 1, but as uint8, which is divided by 255: "
                "store floats or booleans"
            )
        return labels, digests

    def _batch(self, indices: Indices) -> tuple[NDArray[np.float32], Labels, list[str]]:
        with reading(self._where, "a dataset"):
            inputs, stored_labels = self._take(indices)
        if inputs.dtype != np.uint8:  # a user's dataset can give each item another type
            self.is_8_bit = False
        x = as_inputs(inputs, indices, self._spec, self._layout, self._where)
        if x.shape[1:] != self.shape:
            raise InputError(
                f"example {indices[0]} of {self._where} has shape {x.shape[1:]}, but the first "
                f"has {self.shape}: give them all one shape (for images, see 'resize', 'crop' "
                "and 'channels')"
            )
        labels = as_labels(stored_labels, indices, self._class_map, self._where)
        content, row_size = x.reshape(-1).data, x[0].size
        digests = [
            digest(label, content[row * row_size : (row + 1) * row_size])
            for row, label in enumerate(labels.tolist())
        ]
        return x, labels, digests
