"""From numbers as they are stored to inputs as the model sees them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raycert.data.decoding import channels_first, resize_and_crop
from raycert.data.examples import Indices
from raycert.errors import InputError
from raycert.sweep.dataset import BOUNDS_TOLERANCE, Dataset


def scaled(raw: NDArray[Any], bounds: tuple[float, float]) -> NDArray[np.float32]:
    """A fresh float32 array. Under the default bounds, uint8 is divided by 255."""
    with np.errstate(over="ignore"):
        x = raw.astype(np.float32, order="C")
    if raw.dtype == np.uint8 and bounds == (0, 1):
        x /= 255
    x += 0  # -0.0 becomes 0.0, so that equal inputs have equal digests
    return x


def as_inputs(
    raw: NDArray[Any], indices: Indices, spec: Dataset, layout: str | None, where: str
) -> NDArray[np.float32]:
    """A batch of stored examples in float32, channels first, and within the bounds."""
    x = scaled(shaped(raw, spec, layout, where), spec.bounds)
    low, high = spec.bounds
    tolerance = BOUNDS_TOLERANCE * (high - low)
    if not (low - tolerance <= float(x.min()) and float(x.max()) <= high + tolerance):
        raise _bounds_error(x, indices, spec.bounds, where)
    return x


def shaped(raw: NDArray[Any], spec: Dataset, layout: str | None, where: str) -> NDArray[Any]:
    """A batch of vectors, or of images with their channels first, resized and cropped."""
    if raw.dtype.kind not in "buif":
        raise InputError(f"the inputs of {where} are {raw.dtype}, not numbers: check 'x'")
    if raw.ndim > 4 or 0 in raw.shape:
        raise InputError(
            f"an example of {where} has shape {raw.shape[1:]}: store vectors, or images with two "
            "or three dimensions"
        )
    if raw.ndim in (1, 3):  # single numbers and greyscale images lack an axis
        raw = raw[:, None]
    elif raw.ndim == 4 and (layout or _infer_layout(raw.shape[1:], where)) == "hwc":
        raw = raw.transpose(0, 3, 1, 2)
    if not (spec.resize or spec.crop):
        return raw
    if raw.dtype != np.uint8 or raw.ndim != 4 or raw.shape[1] not in (1, 3):
        raise InputError(
            f"'resize' and 'crop' need greyscale or RGB images in uint8, but {where} holds "
            f"{raw.dtype} of shape {raw.shape[1:]}: remove them, or store uint8"
        )
    images = (Image.fromarray(x[0] if len(x) == 1 else x.transpose(1, 2, 0)) for x in raw)
    return np.stack([channels_first(resize_and_crop(image, spec)) for image in images])


def _infer_layout(shape: tuple[int, ...], where: str) -> str:
    fits_chw, fits_hwc = shape[0] in (1, 3), shape[-1] in (1, 3)
    if fits_chw == fits_hwc and shape != (1, 1, 1):
        raise InputError(
            f"the examples of {where} have shape {shape}, whose channels could come first or "
            "last: add 'layout: chw' or 'layout: hwc'"
        )
    return "chw" if fits_chw else "hwc"


def _bounds_error(
    x: NDArray[np.float32], indices: Indices, bounds: tuple[float, float], where: str
) -> InputError:
    finite = np.isfinite(x).reshape(len(x), -1).all(axis=1)
    if not finite.all():
        return InputError(
            f"example {indices[finite.argmin()]} of {where} holds NaN or infinity: "
            "repair or remove it"
        )
    least, most = float(x.min()), float(x.max())
    remedy = "set 'bounds' to the range that the inputs can take"
    if bounds == (0, 1) and least < 0:
        remedy = (
            "if they are already normalised, store them as they were before and put the mean and "
            "std in the model's 'normalize', so that radii are in the data's units. "
            f"Otherwise {remedy}"
        )
    elif bounds == (0, 1) and most <= 255:
        remedy = f"for pixels in 0..255, store uint8 or divide by 255. Otherwise {remedy}"
    return InputError(
        f"{where} has values from {least:.6g} to {most:.6g}, outside the bounds "
        f"[{bounds[0]:g}, {bounds[1]:g}]: {remedy}"
    )
