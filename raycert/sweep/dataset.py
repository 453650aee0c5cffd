"""The `dataset` section: where the examples come from, and which of them to take."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor
from pydantic import (
    BeforeValidator,
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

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
    as_list,
    exact,
    one_of,
)
from raycert.sweep.forms import OR_NAMES, OR_SPELLED_NUMBERS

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
NO_BOUNDS = (-1e38, 1e38)  # nearly all of float32

STD = "std"
UNIT_RANGE = (1e-20, 1e20)  # within which float32 holds a unit's noise to full precision


def _as_names(typed: Any) -> tuple[str, ...]:
    names = as_list(typed)
    for name in names:
        if type(name) not in (str, int) or name == "":
            raise ValueError(f"{name!r} is no name and no index: if it is a name, put it in quotes")
    return tuple(map(str, names))


def _as_name_or_names(typed: Any) -> str | tuple[str, ...] | None:
    if typed is None:
        return None
    names = _as_names(typed)
    if not names:
        raise ValueError("is empty: name at least one column")
    return names[0] if isinstance(typed, str | int) else names


def _as_unit(typed: Any) -> float:
    unit = float(exact(typed))
    if not UNIT_RANGE[0] <= unit <= UNIT_RANGE[1]:
        raise ValueError(
            f"a unit must lie between {UNIT_RANGE[0]:g} and {UNIT_RANGE[1]:g}, but one is "
            f"{unit:g}: correct it. A feature that gets no noise belongs under 'fixed'"
        )
    return unit


def _as_units(typed: Any) -> Any:
    if typed is None or (isinstance(typed, str) and typed.lower() == STD):
        return typed and STD
    if hasattr(typed, "items"):  # also a pandas Series
        return {str(name): _as_unit(unit) for name, unit in typed.items()}
    typed = typed.tolist() if hasattr(typed, "tolist") else typed
    return tuple(map(_as_unit, typed)) if isinstance(typed, list | tuple) else _as_unit(typed)


_StatedUnits = Literal["std"] | float | tuple[float, ...] | dict[str, float]


class Dataset(Section):
    name: Annotated[str, one_of(NAMES)] | None = None
    root: Location | None = None
    split: Annotated[str, one_of(SPLITS)] = "test"
    path: InputLocation | None = None
    build: Builder | None = None
    args: Arguments = {}  # noqa: RUF012 (pydantic copies defaults)

    x: Annotated[str | tuple[str, ...] | None, BeforeValidator(_as_name_or_names), OR_NAMES] = None
    y: Text | None = None
    layout: Annotated[str, one_of(LAYOUTS)] | None = None
    resize: Side | None = None
    interpolation: Annotated[str, one_of(INTERPOLATIONS)] = "bilinear"
    crop: Side | None = None
    background: Text | None = None  # a colour, as Pillow names it
    channels: Count | None = None
    class_map: InputLocation | None = None
    bounds: tuple[Number, Number] = (0.0, 1.0)  # but see `as_read`
    units: Annotated[_StatedUnits | None, BeforeValidator(_as_units), OR_SPELLED_NUMBERS] = None
    fixed: Annotated[tuple[str, ...], BeforeValidator(_as_names), OR_NAMES] = ()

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

    @model_serializer(mode="wrap")
    def _keeps_stated_bounds(
        self, serialize: SerializerFunctionWrapHandler, info: SerializationInfo
    ) -> Any:
        """For a table even [0, 1] is no default, so a stored or uploaded sweep must keep it."""
        keys = serialize(self)
        is_whole = info.include is None and info.exclude is None
        if is_whole and "bounds" in self.model_fields_set:
            keys.setdefault("bounds", list(self.bounds))
        return keys

    def refuse_unless(
        self, used: tuple[str, ...], source: str, among: tuple[str, ...] = _READING
    ) -> None:
        """Refuse a key that is set but that `source` would ignore."""
        for key in among:
            if key not in used and getattr(self, key) != Dataset.model_fields[key].default:
                raise InputError(f"'{key}' has no meaning with {source}: remove it")

    def as_read(self, *, is_table: bool) -> Self:
        """Tables, and vectors with `units`, hold raw values: they have no default bounds."""
        is_raw = is_table or self.units is not None
        if is_raw and "bounds" not in self.model_fields_set:
            return self.model_copy(update={"bounds": NO_BOUNDS})
        return self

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
