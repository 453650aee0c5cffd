"""Decoding, resizing and cropping, pixel for pixel as torchvision does with PIL images."""

import io
import struct

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from raycert.data.limits import MAX_PIXELS
from raycert.sweep.dataset import Dataset

# The formats that Pillow decodes by itself: for others, such as EPS, it runs outside programs.
# They are listed here, or a plugin that a model imports could change which files are examples.
_SUFFIXES_BY_FORMAT = {
    "JPEG": "jpg jpeg jpe jfif jif jfi pjpeg pjp mpo",
    "PNG": "png apng",
    "BMP": "bmp",
    "GIF": "gif",
    "PPM": "ppm pgm pbm pnm pfm",
    "TIFF": "tif tiff",
    "WEBP": "webp",
    "AVIF": "avif avifs",
    "JPEG2000": "jp2 j2k j2c jpc jpf jpx",
    "BLP": "blp",
    "CUR": "cur",
    "DCX": "dcx",
    "DDS": "dds",
    "DIB": "dib",
    "FITS": "fits fit",
    "FLI": "fli flc",
    "FTEX": "ftc ftu",
    "GBR": "gbr",
    "ICNS": "icns",
    "ICO": "ico",
    "MSP": "msp",
    "PCX": "pcx",
    "PIXAR": "pxr",
    "PSD": "psd",
    "QOI": "qoi",
    "SGI": "sgi rgb rgba bw",
    "SUN": "ras",
    "XBM": "xbm",
    "XPM": "xpm",
    # These begin with no signature, so they are tried last.
    "IM": "im",
    "PCD": "pcd",
    "TGA": "tga icb vda vst",
}
SUFFIXES = {f".{suffix}" for some in _SUFFIXES_BY_FORMAT.values() for suffix in some.split()}
# What Pillow's decoders raise on a damaged file.
ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    LookupError,
    RuntimeError,
    AssertionError,
    struct.error,
    Image.DecompressionBombError,
)


class TooLarge(ValueError):
    def __init__(self, when: str = "") -> None:
        super().__init__(f"{when}it passes the limit of {MAX_PIXELS:,} pixels")


def opened(content: bytes) -> Image.Image:
    """The image with only its header read. Its pixels are decoded on first use."""
    try:
        return Image.open(io.BytesIO(content), formats=tuple(_SUFFIXES_BY_FORMAT))
    except UnidentifiedImageError:
        raise ValueError("it is not an image") from None
    except Image.DecompressionBombError:
        raise TooLarge from None


def verified(content: bytes) -> Image.Image:
    """Like `opened`, after testing a PNG's checksums, which PIL skips when it decodes."""
    if content.startswith(b"\x89PNG"):
        opened(content).verify()
    return opened(content)


def is_grey(image: Image.Image) -> bool:
    return image.mode in ("1", "L", "LA")


def is_transparent(image: Image.Image) -> bool:
    """Whether any pixel is. Many an opaque image has an alpha channel too."""
    if not image.has_transparency_data:
        return False
    return bool(np.asarray(image.convert("RGBA").getchannel("A")).min() < 255)


def transparency_warning(name: str) -> str:
    return (
        f"{name} has transparent pixels, which take the colour that is stored beneath them, often "
        "black: give the dataset a 'background', such as white"
    )


def with_channels(image: Image.Image, channels: int, background: str | None = None) -> Image.Image:
    """Without a `background`, the alpha channel is dropped, as torchvision's loader does."""
    if image.mode.startswith(("I", "F")):  # PIL would clip these to 255
        raise ValueError("it has more than 8 bits a channel")
    if background and image.has_transparency_data:
        ground = Image.new("RGBA", image.size, background)
        image = Image.alpha_composite(ground, image.convert("RGBA"))
    if image.mode == "P":  # the same colours, without PIL's warning about transparency
        image = image.convert("RGBA")
    return image.convert("L" if channels == 1 else "RGB")


def final_size(size: tuple[int, int], spec: Dataset) -> tuple[int, int]:
    """The width and height that `resize_and_crop` gives."""
    resized = _resized_size(size, spec.resize)
    return (spec.crop, spec.crop) if spec.crop else resized


def resize_and_crop(image: Image.Image, spec: Dataset) -> Image.Image:
    """Resize the shorter side to `resize`, then cut `crop` from the centre, padding with black."""
    resampling = Image.Resampling[spec.interpolation.upper()]
    image = image.resize(_resized_size(image.size, spec.resize), resampling)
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
    if shorter * longer > MAX_PIXELS:  # a thin strip grows without end
        raise TooLarge("once resized, ")
    return (shorter, longer) if size[0] <= size[1] else (longer, shorter)
