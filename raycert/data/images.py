"""Datasets that are stored as encoded images."""

from collections.abc import Callable
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
from PIL import Image

from raycert.data import decoding
from raycert.data.examples import (
    BOUNDS_OF_8_BITS,
    Example,
    Examples,
    Indices,
    Labels,
    Storage,
    digest,
)
from raycert.data.inputs import scaled
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset

_GREY_SAMPLE = 32  # a dataset has one channel if this many of its first images are all grey


class Encoded(NamedTuple):
    name: str
    content: bytes | Exception  # the file's bytes, or why they could not be read
    label: int


class Images(Examples):
    """Examples that `fetch` gives as the bytes of an image file."""

    is_8_bit = True  # deeper images cannot be read

    def __init__(
        self, spec: Dataset, path: str, size: int, fetch: Callable[[int], Encoded], storage: Storage
    ) -> None:
        if spec.bounds not in BOUNDS_OF_8_BITS:
            raise InputError(
                f"the images of {path} can have 'bounds' of [0, 1] or [0, 255]: remove the key, "
                "and rescale with the model's 'normalize'"
            )
        self._spec, self._fetch = spec, fetch
        self.size, self.storage = size, storage
        headers = filter(None, (_read_header(fetch(index)) for index in range(size)))
        if (first := next(headers, None)) is None:
            raise InputError(
                f"{path} holds no image that can be read: store the images themselves, not paths"
            )
        are_grey = map(decoding.is_grey, chain([first], islice(headers, _GREY_SAMPLE - 1)))
        channels = spec.channels or (1 if all(are_grey) else 3)
        self._size = decoding.final_size(first.size, spec)
        self.shape = (channels, self._size[1], self._size[0])
        # Decoding is too slow for a survey, so a digest covers the file and how it is decoded.
        self._settings = repr((channels, spec.resize, spec.crop, int(spec.bounds[1]))).encode()

    def _read(self, index: int) -> Example:
        encoded = self._fetch(index)
        try:
            if isinstance(encoded.content, Exception):
                raise encoded.content
            image = decoding.with_channels(decoding.verified(encoded.content), self.shape[0])
        except decoding.ERRORS as error:
            raise InputError(f"cannot read {encoded.name} ({error}): replace the image") from error
        self._check_size(image, encoded.name)
        pixels = decoding.channels_first(decoding.resize_and_crop(image, self._spec))
        return Example(scaled(pixels, self._spec.bounds), encoded.label, self._digest(encoded))

    def _survey(self, indices: Indices) -> tuple[Labels, list[str]]:
        labels, digests = np.empty(len(indices), np.int64), []
        for row, index in enumerate(indices):
            encoded = self._fetch(int(index))
            if not self._spec.crop and (image := _read_header(encoded)):
                self._check_size(image, encoded.name)
            labels[row] = encoded.label
            digests.append(self._digest(encoded))
        return labels, digests

    def _digest(self, encoded: Encoded) -> str:
        content = encoded.content if isinstance(encoded.content, bytes) else b""
        return digest(encoded.label, self._settings + content)

    def _check_size(self, image: Image.Image, name: str) -> None:
        if (size := decoding.final_size(image.size, self._spec)) != self._size:
            raise InputError(
                f"{name} gives {size[0]} x {size[1]} pixels, but the first image gives "
                f"{self._size[0]} x {self._size[1]}: set 'resize' and 'crop' (for ImageNet "
                "models, 256 and 224)"
            )


def _read_header(encoded: Encoded) -> Image.Image | None:
    try:
        return decoding.opened(encoded.content) if isinstance(encoded.content, bytes) else None
    except decoding.ERRORS:
        return None
