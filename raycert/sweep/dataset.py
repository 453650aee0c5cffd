"""The `dataset` section: where the examples come from, and which of them to take."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor
from pydantic import Field, field_validator, model_validator

from raycert import usercode
from raycert.errors import InputError
from raycert.sweep.fields import (
    Arguments,
    Builder,
    Count,
    InputLocation,
    Location,
    Number,
    Section,
    Text,
    Whole,
    one_of,
)

NAMES = ("mnist", "fashion_mnist", "cifar10", "cifar100", "svhn")
SPLITS = ("test", "train", "validation")
# What files and folders are called.
SPLIT_WORDS = {split: split for split in SPLITS} | dict.fromkeys(
    ("val", "valid", "dev", "eval"), "validation"
)
MAX_SIDE = 8192
LAYOUTS = ("chw", "hwc", "as_is")
INTERPOLATIONS = ("bilinear", "bicubic", "nearest", "lanczos")

# The keys that a cell's id hashes as they stand. Examples count by their `input_digest`.
DATASET_IDENTITY = {"name", "split", "args", "x", "y"}
DATASET_IDENTITY |= {"resize", "crop", "interpolation", "background"}

# The keys that say how to read a source, and those of them that each source has a use for.
_IMAGES = ("resize", "interpolation", "crop", "channels", "background")
_READING = ("split", "x", "y", "layout", "class_map", *_IMAGES)
_USES = {
    "name": ("root", "split", "resize", "interpolation", "crop"),
    "path": _READING,
    "build": ("args", *(key for key in _READING if key != "split")),
}
Side = Annotated[Count, Field(le=MAX_SIDE)]

BOUNDS_TOLERANCE = 1e-5  # values may pass the bounds by this share of their width


class Dataset(Section):
    name: Annotated[str, one_of(NAMES)] | None = None
    root: Location | None = None
    split: Annotated[str, one_of(SPLITS)] = "test"
    path: InputLocation | None = None
    build: Builder | None = None
    args: Arguments = {}  # noqa: RUF012 (pydantic copies defaults)

    x: Text | None = None
    y: Text | None = None
    layout: Annotated[str, one_of(LAYOUTS)] | None = None
    resize: Side | None = None
    interpolation: Annotated[str, one_of(INTERPOLATIONS)] = "bilinear"
    crop: Side | None = None
    background: Text | None = None  # a colour, as Pillow names it
    channels: Count | None = None
    class_map: InputLocation | None = None
    bounds: tuple[Number, Number] = (0.0, 1.0)

    start: Whole = 0
    stop: Count | None = None
    every: Count = 1
    sample: Count | None = None
    seed: Whole = 0
    limit: Count | None = None

    @field_validator("build")
    @classmethod
    def _names_a_function(cls, build: str | None) -> str | None:
        if build and (":" not in build or usercode.kind(build) not in ("file", "module")):
            raise ValueError(
                "write it as file.py:function or package.module:function; for one of "
                "torchvision's sets, use 'name'"
            )
        return build

    @field_validator("channels")
    @classmethod
    def _is_grey_or_rgb(cls, channels: int | None) -> int | None:
        if channels not in (None, 1, 3):
            raise ValueError("use 1 for greyscale or 3 for RGB")
        return channels

    @field_validator("background")
    @classmethod
    def _is_a_colour(cls, colour: str | None) -> str | None:
        """In one spelling, so that white and #fff give the same cell."""
        try:
            return colour and "#" + bytes(ImageColor.getrgb(colour)[:3]).hex()
        except ValueError:
            raise ValueError(
                f"'{colour}' is no colour: write one like white, or '#808080' in quotes"
            ) from None

    @field_validator("bounds")
    @classmethod
    def _rise(cls, bounds: tuple[float, float]) -> tuple[float, float]:
        if bounds[0] >= bounds[1]:
            raise ValueError("give the lowest value and then the highest, as in [0, 1]")
        return bounds

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        sources = [key for key in _USES if getattr(self, key) is not None]
        if len(sources) != 1:
            raise ValueError("give exactly one of 'name', 'path' and 'build'")
        self.refuse_unless(_USES[sources[0]], f"'{sources[0]}'", ("root", "args", *_READING))
        if self.name and self.root is None:
            raise ValueError("add 'root', the folder that holds the set or is to receive it")
        if self.name and self.split == "validation":
            raise ValueError(f"{self.name} has no validation split: use test or train")
        if self.resize and self.crop and self.crop > self.resize:
            raise ValueError(
                "'crop' is cut from the resized image: make it no larger than 'resize'"
            )
        if self.interpolation != "bilinear" and not self.resize:
            raise ValueError("'interpolation' says how to resize: add 'resize'")
        if self.stop is not None and self.stop <= self.start:
            raise ValueError("'stop' is the first example left out: make it larger than 'start'")
        return self

    def refuse_unless(
        self, used: tuple[str, ...], source: str, among: tuple[str, ...] = _READING
    ) -> None:
        """Refuse a key that is set but that `source` would ignore."""
        for key in among:
            if key not in used and getattr(self, key) != Dataset.model_fields[key].default:
                raise InputError(f"'{key}' has no meaning with {source}: remove it")

    @property
    def title(self) -> str:
        """What the tables call this dataset."""
        return self.name or PurePath((self.path or self.build or "").partition("?")[0]).name

    def subset(self, size: int) -> NDArray[np.int64]:
        """The planned indices, rising. A larger `sample` or `limit` keeps a smaller one's."""
        chosen = np.arange(size, dtype=np.int64)[self.start : self.stop : self.every]
        if not len(chosen):
            raise InputError(f"'start' and 'stop' select none of the dataset's {size} examples")
        if self.sample is not None:
            # A bit generator's raw stream, unlike Generator's methods, is stable across NumPy.
            rank = np.random.PCG64(self.seed).random_raw(size)[chosen]
            chosen = chosen[np.argsort(rank, kind="stable")[: self.sample]]
        return np.sort(chosen[: self.limit])


def widest_move(bounds: Sequence[float], *, is_8_bit: bool) -> float:
    """How far an attack that ends within the bounds can move one value of an input."""
    low, high = bounds
    # Other inputs may lie just outside the bounds. Twice that also covers the rounding here.
    return (high - low) * (1 if is_8_bit else 1 + 2 * BOUNDS_TOLERANCE)
