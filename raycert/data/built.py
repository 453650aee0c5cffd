"""Datasets that a user's function returns."""

import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image

from raycert import usercode
from raycert.data import columns, decoding
from raycert.data.arrays import ARRAY_KEYS, Arrays
from raycert.data.class_map import read_class_map
from raycert.data.examples import NO_LABEL, Example, Examples, Indices, Labels, Storage
from raycert.data.labels import usable_labels
from raycert.data.seeding import seeded
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset
from raycert.sweep.named_files import as_reached

_MAX_FAILURES_IN_A_ROW = 32


def open_built(spec: Dataset) -> Examples:
    build = str(spec.build)
    with seeded(), usercode.building(build):
        built = usercode.load(build)(**as_reached(spec.args))
        if _is_pair_of_arrays(built):
            spec.refuse_unless(ARRAY_KEYS, "a pair of arrays")
            return Arrays.of(spec, build, _to_numpy(built[0]), _to_numpy(built[1]), files=0)
        is_indexable = hasattr(built, "__getitem__") and hasattr(built, "__len__")
        if isinstance(built, Mapping | str) or not is_indexable:
            raise InputError(
                f"{build} returned a {type(built).__name__}: return a pair of arrays (x, y), or "
                "a dataset that has a length and whose items are (input, label)"
            )
        return _MapStyleExamples(spec, built)


def _is_pair_of_arrays(built: Any) -> bool:
    return isinstance(built, tuple | list) and len(built) == 2 and hasattr(built[0], "shape")


def _to_numpy(value: Any) -> NDArray[Any]:
    if isinstance(value, torch.Tensor):
        return (value.float() if value.is_floating_point() else value).numpy(force=True)
    return np.asarray(value)


class _Unreadable(InputError):
    """The user's dataset raised for this example."""


class _MapStyleExamples(Examples):
    """A user's dataset, read under a lock because few are safe to share between threads."""

    def __init__(self, spec: Dataset, dataset: Any) -> None:
        self._spec, self._dataset, self._lock = spec, dataset, threading.Lock()
        self.size = len(dataset)
        if not self.size:
            raise InputError(f"{spec.build} returned no examples: check it and its 'args'")
        first = self._first_readable()
        once, again = self._item(first)[0].copy(), self._item(first)[0]
        if once.dtype.kind in "uf" and once.tobytes() != again.tobytes():
            raise InputError(
                f"{spec.build} gives another input each time example {first} is read: "
                "remove its random augmentation"
            )
        self.storage = Storage(files=0, labels=self._labels, has_costly_labels=True)
        where = str(spec.build)
        self._arrays = Arrays(spec, where, self.size, self._take, self.storage, first=first)
        self.shape, self.is_8_bit = self._arrays.shape, self._arrays.is_8_bit

    def _read(self, index: int) -> Example:
        return self._arrays.read(index)

    def _survey(self, indices: Indices) -> tuple[Labels, list[str]]:
        labels, digests = np.full(len(indices), NO_LABEL), ["0" * 16] * len(indices)
        for row, index in enumerate(indices):
            with suppress(_Unreadable):
                _, labels[row], digests[row] = self._read(int(index))
        self.is_8_bit = self._arrays.is_8_bit  # now known of every planned example
        return labels, digests

    def _labels(self, indices: Indices) -> Labels:
        labels, class_map = np.full(len(indices), NO_LABEL), read_class_map(self._spec.class_map)
        for row, index in enumerate(indices):
            with suppress(InputError):
                _, stored = self._item(int(index))
                if stored.size == 1:
                    (labels[row],) = usable_labels(stored.reshape(1), class_map)
        return labels

    def _first_readable(self) -> int:
        failures = []
        for index in range(min(self.size, _MAX_FAILURES_IN_A_ROW)):
            try:
                self._item(index)
                return index
            except _Unreadable as error:
                failures.append(error)
        raise failures[0]

    def _take(self, indices: Indices) -> tuple[NDArray[Any], NDArray[Any]]:
        (index,) = indices
        x, y = self._item(int(index))
        return x[None], y[None]

    def _item(self, index: int) -> tuple[NDArray[Any], NDArray[Any]]:
        spec, where = self._spec, f"example {index} of {self._spec.build}"
        try:
            with self._lock, usercode.reporting(where):
                item = self._dataset[index]
        except InputError as error:
            raise _Unreadable(str(error)) from error
        if isinstance(item, Mapping):
            x = item[columns.choose(list(item), "x", spec.x, columns.INPUTS, where)]
            item = x, item[columns.choose(list(item), "y", spec.y, columns.LABELS, where)]
        if not isinstance(item, tuple | list) or len(item) < 2:
            raise InputError(f"{where} is a {type(item).__name__}: give a pair (input, label)")
        x, y = item[:2]
        return self._pixels(x, where) if isinstance(x, Image.Image) else _to_numpy(x), _to_numpy(y)

    def _pixels(self, image: Image.Image, where: str) -> NDArray[Any]:
        channels = self._spec.channels or (1 if decoding.is_grey(image) else 3)
        try:
            if not (self._spec.background or self.transparency) and decoding.is_transparent(image):
                self.transparency = decoding.transparency_warning(where)
            return np.asarray(decoding.with_channels(image, channels, self._spec.background))
        except decoding.ERRORS as error:
            raise _Unreadable(f"cannot read {where} ({error}): replace the image") from error
