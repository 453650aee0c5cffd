"""The `dataset` section: where the examples come from, and which of them to take."""

from pathlib import PurePath
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import JsonValue, model_validator

from raycert.errors import InputError
from raycert.sweep.fields import (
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


class Dataset(Section):
    name: Annotated[str, one_of(NAMES)] | None = None
    root: Location | None = None
    split: Annotated[Literal["test", "train"], one_of(["test", "train"])] = "test"
    path: InputLocation | None = None
    build: Builder | None = None
    args: dict[str, JsonValue] = {}  # noqa: RUF012 (pydantic copies defaults)

    x: Text | None = None
    y: Text | None = None
    layout: Annotated[Literal["chw", "hwc"], one_of(["chw", "hwc"])] | None = None
    resize: Count | None = None
    crop: Count | None = None
    class_map: InputLocation | None = None
    bounds: tuple[Number, Number] = (0.0, 1.0)

    start: Whole = 0
    stop: Count | None = None
    every: Count = 1
    sample: Count | None = None
    seed: Whole = 0
    limit: Count | None = None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if sum(source is not None for source in (self.name, self.path, self.build)) != 1:
            raise ValueError("give exactly one of 'name', 'path' and 'build'")
        if self.name and self.root is None:
            raise ValueError("add 'root', the folder that holds the set or is to receive it")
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
