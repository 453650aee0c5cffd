"""Datasets that are stored as encoded images."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

from raycert.data import pictures
from raycert.data.examples import Example, Examples, Indices, Labels, Source, digest
from raycert.data.values import scaled
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset

_LOOKED_AT = 32  # readable images, all of which must be grey for the set to have one channel


class Encoded(NamedTuple):
    name: str
    content: bytes | Exception
    label: int


class Images(Examples):
    """Examples that `fetch` gives as the bytes of an image file."""

    def __init__(
        self, spec: Dataset, where: str, size: int, fetch: Callable[[int], Encoded], source: Source
    ) -> None:
        if spec.bounds not in ((0, 1), (0, 255)):
            raise InputError(
                f"the images of {where} can have 'bounds' of [0, 1] or [0, 255]: remove the key, "
                "and rescale with the model's 'normalize'"
            )
        self._spec, self._fetch, self.size = spec, fetch, size
        self.source = source
        readable = self._readable()
        if (first := next(readable, None)) is None:
            raise InputError(
                f"{where} holds no image that can be read: store the images themselves, not paths"
            )
        others = (picture for _, picture in zip(range(_LOOKED_AT - 1), readable, strict=False))
        channels = spec.channels or (
            1 if pictures.is_grey(first) and all(map(pictures.is_grey, others)) else 3
        )
        self._size = pictures.framed_size(first.size, spec)
        self.shape = (channels, self._size[1], self._size[0])
        # Decoding is too slow for a survey, so a digest covers the file and how it is decoded.
        self._recipe = repr((channels, spec.resize, spec.crop, int(spec.bounds[1]))).encode()

    def _read(self, index: int) -> Example:
        image = self._fetch(index)
        try:
            if isinstance(image.content, Exception):
                raise image.content
            picture = pictures.with_channels(pictures.verified(image.content), self.shape[0])
        except pictures.DAMAGE as error:
            raise InputError(f"cannot read {image.name} ({error}): replace the image") from error
        self._check_size(picture, image.name)
        pixels = pictures.channels_first(pictures.framed(picture, self._spec))
        return Example(scaled(pixels, self._spec.bounds), image.label, self._digest(image))

    def _survey(self, indices: Indices) -> tuple[Labels, list[str]]:
        labels, digests = np.empty(len(indices), np.int64), []
        for row, index in enumerate(indices):
            image = self._fetch(int(index))
            if not self._spec.crop and (picture := _header(image)):
                self._check_size(picture, image.name)
            labels[row] = image.label
            digests.append(self._digest(image))
        return labels, digests

    def _readable(self) -> Iterator[Image.Image]:
        return filter(None, (_header(self._fetch(index)) for index in range(self.size)))

    def _digest(self, image: Encoded) -> str:
        content = image.content if isinstance(image.content, bytes) else b""
        return digest(image.label, self._recipe + content)

    def _check_size(self, picture: Image.Image, name: str) -> None:
        if (size := pictures.framed_size(picture.size, self._spec)) != self._size:
            raise InputError(
                f"{name} gives {size[0]} x {size[1]} pixels, but the first image gives "
                f"{self._size[0]} x {self._size[1]}: set 'resize' and 'crop' (for ImageNet "
                "models, 256 and 224)"
            )


def _header(image: Encoded) -> Image.Image | None:
    try:
        return pictures.opened(image.content) if isinstance(image.content, bytes) else None
    except pictures.DAMAGE:
        return None
