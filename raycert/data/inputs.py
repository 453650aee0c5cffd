"""From numbers as they are stored to inputs as the model sees them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raycert.data import decoding
from raycert.data.examples import Indices
from raycert.data.limits import refuse_large_input
from raycert.errors import InputError
from raycert.sweep.dataset import BOUNDS_TOLERANCE, Dataset

RGBA = 4  # channels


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
    """A batch of stored examples in float32, in the model's shape, and within the bounds."""
    x = scaled(shaped(raw, spec, layout, where), spec.bounds)
    low, high = spec.bounds
    tolerance = BOUNDS_TOLERANCE * (high - low)
    if not (low - tolerance <= float(x.min()) and float(x.max()) <= high + tolerance):
        raise _bounds_error(x, indices, spec.bounds, where)
    return x


def shaped(raw: NDArray[Any], spec: Dataset, layout: str | None, where: str) -> NDArray[Any]:
    """A batch in the model's shape. That of images has its channels first, resized and cropped."""
    if raw.dtype.kind not in "buif":
        raise InputError(f"the inputs of {where} are {raw.dtype}, not numbers: check 'x'")
    if 0 in raw.shape:
        raise InputError(f"an example of {where} has shape {raw.shape[1:]}: store some values")
    raw = _with_axes_in_order(raw, layout, spec, where)
    is_rgba = raw.ndim == 4 and raw.shape[1] == RGBA
    if spec.resize or spec.crop or (spec.background and is_rgba):
        return _as_images(raw, spec, where)
    refuse_large_input(raw.shape[1:], f"an example of {where}")
    return raw


def _image_channels(spec: Dataset) -> tuple[int, ...]:
    """The numbers of channels with which an array is taken for an image."""
    return (1, 3, RGBA) if spec.background else (1, 3)


def _with_axes_in_order(
    raw: NDArray[Any], layout: str | None, spec: Dataset, where: str
) -> NDArray[Any]:
    if raw.ndim == 1:  # a single number is a vector of one
        return raw[:, None]
    if raw.ndim == 2 or layout == "as_is":
        return raw
    if raw.ndim == 3:  # greyscale images lack an axis
        return raw[:, None]
    if raw.ndim > 4:
        raise InputError(
            f"an example of {where} has shape {raw.shape[1:]}, so it is no vector and no image: "
            "add 'layout: as_is' to give it to the model as it is stored"
        )
    is_hwc = (layout or _infer_layout(raw.shape[1:], _image_channels(spec), where)) == "hwc"
    return raw.transpose(0, 3, 1, 2) if is_hwc else raw


def _as_images(raw: NDArray[Any], spec: Dataset, where: str) -> NDArray[np.uint8]:
    if raw.dtype != np.uint8 or raw.ndim != 4 or raw.shape[1] not in _image_channels(spec):
        raise InputError(
            f"'resize' and 'crop' need greyscale or RGB images in uint8, and 'background' RGBA "
            f"ones, but {where} holds {raw.dtype} of shape {raw.shape[1:]}: remove the keys, or "
            "store such images"
        )
    channels = min(raw.shape[1], 3)
    try:
        width, height = decoding.final_size((raw.shape[3], raw.shape[2]), spec)
    except decoding.TooLarge as error:
        raise InputError(f"cannot use the images of {where} ({error}): lower 'resize'") from None
    refuse_large_input((channels, height, width), f"an example of {where}")
    made = []
    for x in raw:
        image = Image.fromarray(x[0] if len(x) == 1 else x.transpose(1, 2, 0))
        image = decoding.with_channels(image, channels, spec.background)
        made.append(decoding.channels_first(decoding.resize_and_crop(image, spec)))
    return np.stack(made)


def _infer_layout(shape: tuple[int, ...], channels: tuple[int, ...], where: str) -> str:
    fits_chw, fits_hwc = shape[0] in channels, shape[-1] in channels
    if fits_chw == fits_hwc and shape != (1, 1, 1):
        raise InputError(
            f"the examples of {where} have shape {shape}, whose channels could come first or "
            "last: add 'layout: chw' or 'layout: hwc' or, if they are no images, 'layout: as_is'"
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
