"""Making inputs out of new images and arrays, as a run's dataset made its own."""

import os
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raycert.data import decoding
from raycert.data.examples import BOUNDS_OF_8_BITS
from raycert.data.files import read_bytes, reading
from raycert.data.frames import as_table, is_frame
from raycert.data.inputs import RGBA, as_inputs, scaled
from raycert.data.table import Table
from raycert.data.table_examples import label_names
from raycert.data.table_numbers import as_numbers
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset
from raycert.sweep.features import matching
from raycert.sweep.fields import expanded

Inputs = NDArray[np.float32]

_AN_IMAGE = (str, os.PathLike, bytes, Image.Image)


@dataclass(frozen=True)
class Preparer:
    spec: Dataset
    shape: tuple[int, ...]
    feature_names: tuple[str, ...] | None = None

    def inputs(self, items: Any) -> Inputs:
        """From an image, a table, an array that is a batch or one example, or a list of those."""
        if is_frame(items):
            return self.of_table(as_table(items))
        if isinstance(items, _AN_IMAGE):
            items = [items]
        if not isinstance(items, list | tuple):
            return self.of_array(_as_array(items), "the array")
        if not items:
            raise InputError("there is nothing to prepare: give at least one image or array")
        if np.isscalar(items[0]) and not isinstance(items[0], _AN_IMAGE):  # a vector, as a list
            return self.of_array(_as_array(items), "the list")
        return np.concatenate([self._of_item(item, f"item {at}") for at, item in enumerate(items)])

    def of_image(self, image: bytes | Image.Image, name: str) -> Inputs:
        """A batch of one."""
        if len(self.shape) != 3 or self.shape[0] not in (1, 3):
            raise InputError(f"{name} is an image, but the run's inputs have shape {self.shape}")
        if self.spec.bounds not in BOUNDS_OF_8_BITS:
            raise InputError(f"the run's data were no 8-bit images, so give {name} as an array")
        try:
            opened = decoding.verified(image) if isinstance(image, bytes) else image
            coloured = decoding.with_channels(opened, self.shape[0], self.spec.background)
            pixels = decoding.channels_first(decoding.resize_and_crop(coloured, self.spec))
        except decoding.ERRORS as error:
            raise InputError(f"cannot read {name} ({error}): replace the image") from error
        if not self.spec.background and decoding.is_transparent(opened):
            # Without the image's name, Python shows it once and not for each of a folder.
            warnings.warn(decoding.transparency_warning("an image"), stacklevel=2)
        if pixels.shape != self.shape:
            raise InputError(
                f"{name} gives {pixels.shape[2]} x {pixels.shape[1]} pixels, but the run's dataset "
                f"gave {self.shape[2]} x {self.shape[1]}: bring it to that size as they were"
            )
        return scaled(pixels, self.spec.bounds)[None]

    def of_array(self, raw: NDArray[Any], name: str) -> Inputs:
        """From a batch or, where it is none, from one example."""
        if self.feature_names and raw.dtype == np.uint8:  # a table holds no pixels to scale
            raw = raw.astype(np.float32)
        errors = []
        for batch in (raw, raw[None]) if raw.ndim else (raw[None],):
            try:
                return self._of_batch(batch, name)
            except _OtherShape as error:
                errors.append(error)
        raise InputError(
            f"{name} has shape {raw.shape}, but each of the run's inputs has shape {self.shape}"
        ) from errors[0]

    def of_table(self, table: Table) -> Inputs:
        """By name, if the run and the table both have names. Otherwise in the table's order."""
        if self.feature_names and any(table.names):
            places = table.places_of(self.feature_names, "the run has this feature, so add it")
        else:
            labels = matching(table.names, label_names(self.spec))
            places = [place for place, name in enumerate(table.names) if name not in labels]
        if (len(places),) != self.shape:
            raise InputError(
                f"{table.where} has {len(places)} columns besides any labels, but each of the "
                f"run's inputs has shape {self.shape}: keep just the features, in the run's order"
            )
        if not table.size:
            raise InputError(f"{table.where} has no rows: give each input a row")
        return self.of_array(as_numbers(table, places, "write its values as numbers"), table.where)

    def refuse_unprepared(self, inputs: Inputs) -> None:
        if inputs.shape[1:] != self.shape:
            raise InputError(
                f"each input has shape {inputs.shape[1:]}, but the run's have {self.shape}: make "
                "them with 'prepare'"
            )
        low, high = self.spec.bounds
        # An attack may leave the bounds a little. Normalised or unscaled inputs leave them far.
        if max(low - inputs.min(), inputs.max() - high) > (high - low) / 2:
            warnings.warn(
                f"x has values from {inputs.min():.3g} to {inputs.max():.3g}, far outside the "
                f"run's bounds [{low:g}, {high:g}]: 'prepare' makes inputs as the run did",
                stacklevel=4,
            )

    def _of_item(self, item: Any, name: str) -> Inputs:
        if isinstance(item, str | os.PathLike):
            name = os.fspath(item)
            with reading(name, "an image"):
                item = read_bytes(name if "://" in name else str(expanded(name)))
        if isinstance(item, bytes | Image.Image):
            return self.of_image(item, name)
        return self.of_array(_as_array(item)[None], name)

    def _of_batch(self, raw: NDArray[Any], name: str) -> Inputs:
        is_resized = bool(self.spec.resize or self.spec.crop) and raw.dtype == np.uint8
        spec = (
            self.spec if is_resized else self.spec.model_copy(update={"resize": None, "crop": None})
        )
        for layout, example in _readings(raw.shape[1:], self.spec.layout):
            # The size of an image is known only once it is resized.
            may_fit = is_resized and len(example) == 3 and example[0] == self.shape[0]
            may_fit |= bool(spec.background) and len(example) == 3 and example[0] == RGBA
            if example == self.shape or may_fit:
                x = as_inputs(raw, np.arange(len(raw)), spec, layout, name)
                if x.shape[1:] == self.shape:
                    return x
        raise _OtherShape


class _OtherShape(Exception):
    pass


def _readings(shape: tuple[int, ...], usual: str | None) -> list[tuple[str, tuple[int, ...]]]:
    """Each layout that an example may be in, with its shape once its channels come first."""
    if usual == "as_is":
        return [("as_is", shape or (1,))]
    if len(shape) != 3:
        return [("chw", shape if len(shape) == 1 else (1, *shape))]
    readings: list[tuple[str, tuple[int, ...]]] = [("chw", shape), ("hwc", (shape[2], *shape[:2]))]
    return readings[::-1] if usual == "hwc" else readings


def _as_array(item: Any) -> NDArray[Any]:
    try:
        return np.asarray(item.detach().cpu() if hasattr(item, "detach") else item)
    except (TypeError, ValueError) as error:
        raise InputError(f"a {type(item).__name__} is no image and no array ({error})") from error
