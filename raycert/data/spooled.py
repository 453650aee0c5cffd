"""Examples that arrive once, in batches, as from a DataLoader."""

import tempfile
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from raycert.data.examples import Example, Examples, Indices, Labels, Storage, digest
from raycert.data.labels import as_labels
from raycert.errors import InputError

_WHERE = "the data"


class Spooled(Examples):
    """Keeps the inputs as they come, in a temporary file, since they may not fit in memory."""

    is_8_bit = False

    def __init__(self, batches: Iterable[tuple[NDArray[np.float32], NDArray[Any]]]) -> None:
        self._digests: list[str] = []
        self.least, self.most = np.inf, -np.inf  # of all values
        labels = []
        with tempfile.TemporaryFile() as file:
            for inputs, stored_labels in batches:
                x = np.ascontiguousarray(inputs) + 0  # -0.0 becomes 0.0, as in a sweep's data
                labels.append(self._checked_labels(x, stored_labels))
                pairs = zip(labels[-1].tolist(), x, strict=True)
                self._digests += [digest(label, row.data) for label, row in pairs]
                self.least, self.most = min(self.least, x.min()), max(self.most, x.max())
                file.write(x.data)
            if not labels:
                raise InputError(f"{_WHERE} holds no examples: an iterator can be read only once")
            file.flush()
            self.size, self._labels = len(self._digests), np.concatenate(labels)
            self._inputs = np.memmap(file, np.float32, "r", shape=(self.size, *self.shape))
        self.storage = Storage(files=0, labels=lambda indices: self._labels[indices])

    def _checked_labels(self, x: NDArray[np.float32], stored: NDArray[Any]) -> Labels:
        first = len(self._digests)
        if first and x.shape[1:] != self.shape:
            raise InputError(
                f"example {first} has shape {x.shape[1:]}, but the first has {self.shape}: "
                "give them all one shape"
            )
        self.shape = x.shape[1:]
        if not (finite := np.isfinite(x).reshape(len(x), -1).all(1)).all():
            raise InputError(f"example {first + finite.argmin()} holds NaN or infinity: repair it")
        if stored.shape[:1] != x.shape[:1]:
            raise InputError(f"{_WHERE} must have one label for each input")
        return as_labels(stored, np.arange(first, first + len(x)), None, _WHERE)

    def _read(self, index: int) -> Example:
        return Example(
            np.array(self._inputs[index]), int(self._labels[index]), self._digests[index]
        )

    def _survey(self, indices: Indices) -> tuple[Labels, list[str]]:
        return self._labels[indices], [self._digests[index] for index in indices]
