"""Decoding, resizing and cropping, pixel for pixel as torchvision does with PIL images."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from raycert.sweep.dataset import Dataset

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
# Only these are opened, because PIL runs outside programs to read some other formats.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
ERRORS = (OSError, ValueError, SyntaxError, EOFError, IndexError, Image.DecompressionBombError)


def opened(content: bytes) -> Image.Image:
    """The image with only its header read. Its pixels are decoded on first use."""
    try:
        return Image.open(io.BytesIO(content), formats=_FORMATS)
    except UnidentifiedImageError:
        raise ValueError("it is not an image") from None


def verified(content: bytes) -> Image.Image:
    """Like `opened`, after testing a PNG's checksums, which PIL skips when it decodes."""
    if content.startswith(b"\x89PNG"):
        opened(content).verify()
    return opened(content)


def is_grey(image: Image.Image) -> bool:
    return image.mode in ("1", "L", "LA")


def with_channels(image: Image.Image, channels: int) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # PIL would clip these to 255
        raise ValueError("it has more than 8 bits a channel")
    if image.mode == "P":  # the same colours, without PIL's warning about transparency
        image = image.convert("RGBA")
    return image.convert("L" if channels == 1 else "RGB")


def final_size(size: tuple[int, int], spec: Dataset) -> tuple[int, int]:
    """The width and height that `resize_and_crop` gives."""
    return (spec.crop, spec.crop) if spec.crop else _resized_size(size, spec.resize)


def resize_and_crop(image: Image.Image, spec: Dataset) -> Image.Image:
    """Resize the shorter side to `resize`, then cut `crop` from the centre, padding with black."""
    image = image.resize(_resized_size(image.size, spec.resize), Image.Resampling.BILINEAR)
    if not (crop := spec.crop):
        return image
    left, top = (_crop_offset(side, crop) for side in image.size)
    return image.crop((left, top, left + crop, top + crop))


def _crop_offset(side: int, crop: int) -> int:
    return round((side - crop) / 2) if side >= crop else -((crop - side) // 2)


def channels_first(image: Image.Image) -> NDArray[np.uint8]:
    return np.atleast_3d(np.asarray(image)).transpose(2, 0, 1)


def _resized_size(size: tuple[int, int], shorter: int | None) -> tuple[int, int]:
    if shorter is None:
        return size
    longer = int(shorter * max(size) / min(size))
    return (shorter, longer) if size[0] <= size[1] else (longer, shorter)
