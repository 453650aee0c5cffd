"""Decoding, resizing and cropping, with the very pixels that torchvision gives for PIL images."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from raycert.sweep.dataset import Dataset

SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
# Named, because PIL hands some other formats to outside programs.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
DAMAGE = (OSError, ValueError, SyntaxError, EOFError, IndexError, Image.DecompressionBombError)


def opened(content: bytes) -> Image.Image:
    """The picture's size and mode. Its pixels are decoded on first use."""
    try:
        return Image.open(io.BytesIO(content), formats=_FORMATS)
    except UnidentifiedImageError:
        raise ValueError("it is not an image") from None


def verified(content: bytes) -> Image.Image:
    """Like `opened`, after testing a PNG's checksums, which PIL skips when it decodes."""
    if content.startswith(b"\x89PNG"):
        opened(content).verify()
    return opened(content)


def is_grey(picture: Image.Image) -> bool:
    return picture.mode in ("1", "L", "LA")


def with_channels(picture: Image.Image, channels: int) -> Image.Image:
    if picture.mode.startswith(("I", "F")):  # PIL would clip these to 255
        raise ValueError("it has more than 8 bits a channel")
    if picture.mode == "P":  # the same colours, without PIL's warning about transparency
        picture = picture.convert("RGBA")
    return picture.convert("L" if channels == 1 else "RGB")


def framed_size(size: tuple[int, int], spec: Dataset) -> tuple[int, int]:
    """The width and height that `framed` gives."""
    return (spec.crop, spec.crop) if spec.crop else _resized(size, spec.resize)


def framed(picture: Image.Image, spec: Dataset) -> Image.Image:
    """Resize the shorter side to `resize`, then cut `crop` from the centre, padding with black."""
    picture = picture.resize(_resized(picture.size, spec.resize), Image.Resampling.BILINEAR)
    if not (crop := spec.crop):
        return picture
    left, top = (
        round((side - crop) / 2) if side >= crop else -((crop - side) // 2) for side in picture.size
    )
    return picture.crop((left, top, left + crop, top + crop))


def channels_first(picture: Image.Image) -> NDArray[np.uint8]:
    return np.atleast_3d(np.asarray(picture)).transpose(2, 0, 1)


def _resized(size: tuple[int, int], shorter: int | None) -> tuple[int, int]:
    if shorter is None:
        return size
    longer = int(shorter * max(size) / min(size))
    return (shorter, longer) if size[0] <= size[1] else (longer, shorter)
