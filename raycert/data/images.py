"""Datasets that are stored as encoded images."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from itertools import islice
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
from raycert.data.limits import refuse_large_input
from raycert.data.prefetching import prefetching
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
        with self._fetching(range(min(size, _GREY_SAMPLE))) as fetch_first:
            headers = self._readable_headers(map(fetch_first, range(size)))
            first_images = list(islice(headers, _GREY_SAMPLE))
        if not first_images:
            if size:
                self._checked_header(fetch(0))  # which names the cause, if that is a limit
            raise InputError(
                f"{path} holds no image that can be read: store the images themselves, not paths"
            )
        are_grey = all(decoding.is_grey(image) for _, image in first_images)
        channels = spec.channels or (1 if are_grey else 3)
        name, first = first_images[0]
        self._size = decoding.final_size(first.size, spec)
        self.shape = (channels, self._size[1], self._size[0])
        refuse_large_input(self.shape, name)
        # Decoding is too slow for a survey, so a digest covers the file and how it is decoded.
        settings: tuple[object, ...] = (channels, spec.resize, spec.crop, int(spec.bounds[1]))
        if spec.background or spec.interpolation != "bilinear":  # the defaults keep older digests
            settings += (spec.background, spec.interpolation)
        self._settings = repr(settings).encode()

    @contextmanager
    def prefetching(self, indices: Iterable[int]) -> Iterator[Callable[[int], Example]]:
        """Only the files are fetched ahead, since many large images would not fit once decoded."""
        with self._fetching(indices) as fetch:
            yield lambda index: self._decoded(fetch(int(self._checked([index])[0])))

    def _fetching(self, indices: Iterable[int]) -> AbstractContextManager[Callable[[int], Encoded]]:
        return prefetching(self._fetch, indices, self.storage.reads_at_once)

    def _read(self, index: int) -> Example:
        return self._decoded(self._fetch(index))

    def _decoded(self, encoded: Encoded) -> Example:
        self._checked_header(encoded, self._size)
        try:
            if isinstance(encoded.content, Exception):
                raise encoded.content
            stored = decoding.verified(encoded.content)
            image = decoding.with_channels(stored, self.shape[0], self._spec.background)
        except decoding.ERRORS as error:
            raise InputError(f"cannot read {encoded.name} ({error}): replace the image") from error
        pixels = decoding.channels_first(decoding.resize_and_crop(image, self._spec))
        return Example(scaled(pixels, self._spec.bounds), encoded.label, self._digest(encoded))

    def _survey(self, indices: Indices) -> tuple[Labels, list[str]]:
        labels, digests = np.empty(len(indices), np.int64), []
        with self._fetching(map(int, indices)) as fetch:
            for row, index in enumerate(indices):
                encoded = fetch(int(index))
                if image := self._checked_header(encoded, self._size):
                    self._note_transparency(image, encoded.name)
                labels[row] = encoded.label
                digests.append(self._digest(encoded))
        return labels, digests

    def _digest(self, encoded: Encoded) -> str:
        content = encoded.content if isinstance(encoded.content, bytes) else b""
        return digest(encoded.label, self._settings + content)

    def _readable_headers(self, files: Iterable[Encoded]) -> Iterator[tuple[str, Image.Image]]:
        for encoded in files:
            with suppress(InputError):  # it may not be planned, so the survey judges it
                if image := self._checked_header(encoded):
                    yield encoded.name, image

    def _checked_header(
        self, encoded: Encoded, expected: tuple[int, int] | None = None
    ) -> Image.Image | None:
        """None for a damaged file, which fails alone. A size that cannot be used is refused."""
        if not isinstance(encoded.content, bytes):
            return None
        try:
            image = decoding.opened(encoded.content)
            size = decoding.final_size(image.size, self._spec)
        except decoding.TooLarge as error:
            raise InputError(f"cannot read {encoded.name} ({error}): store it smaller") from None
        except decoding.ERRORS:
            return None
        if expected and size != expected:
            raise InputError(
                f"{encoded.name} gives {size[0]} x {size[1]} pixels, but the first image gives "
                f"{expected[0]} x {expected[1]}: set 'resize' and 'crop' (for ImageNet "
                "models, 256 and 224)"
            )
        return image

    def _note_transparency(self, image: Image.Image, name: str) -> None:
        """Only images with an alpha channel are decoded, and none after the first find."""
        if self._spec.background or self.transparency:
            return
        with suppress(*decoding.ERRORS):
            if decoding.is_transparent(image):
                self.transparency = decoding.transparency_warning(name)
