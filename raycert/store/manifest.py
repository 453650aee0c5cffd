"""What a run is about: its cells, their planned examples, and the questions put to them."""

import math
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from raycert.maths.measures import measure_named
from raycert.schemes import Scheme, scheme_for
from raycert.store.schemas import FORMAT
from raycert.sweep.behaviour import Behaviour
from raycert.sweep.cells import level_name, model_title
from raycert.sweep.certify import Certify
from raycert.sweep.dataset import widest_move
from raycert.sweep.features import Features, Units
from raycert.sweep.model import Arithmetic
from raycert.sweep.named_files import NamedFile
from raycert.sweep.unit_names import units_name


class Record(BaseModel):
    """A row of `cells`."""

    model_config = ConfigDict(frozen=True)

    cell_id: str = Field(pattern=r"^[0-9a-f]{16}$")
    current: bool = True  # False once the latest sweep no longer names the cell
    dataset: str | None
    model: str
    model_seed: int | None = None  # one of the model's `seeds`; `seed` is the noise's
    measure: str | None
    scale: float | None
    options: dict[str, Any] = {}  # the measure's other parameters
    std: float | None
    examples: int
    warnings: tuple[str, ...] = ()

    @property
    def levels(self) -> int | None:
        """Of the grid on which the inputs and the attacks lie, if there is one."""
        if self.measure is None or self.scale is None:
            return None
        return measure_named(self.measure, self.scale, **self.options).levels

    @property
    def level_name(self) -> str:
        if self.measure is None or self.scale is None:
            return ""
        return level_name(self.measure, self.scale, self.std, self.options)

    @property
    def noise_name(self) -> str:
        return f"{self.measure or ''} {self.level_name}".strip()

    @property
    def model_title(self) -> str:
        return model_title(self.model, self.model_seed)

    @property
    def title(self) -> str:
        return ", ".join(filter(None, [self.model_title, self.noise_name]))

    @property
    def all_warnings(self) -> list[str]:
        return list(self.warnings)


class EarlyCheck(BaseModel):
    """A question that `check SWEEP` has put to a cell, whose rule answers it from then on."""

    model_config = ConfigDict(frozen=True)

    norm: str
    radius: float
    rule: int  # its version: see `gate.looks`


class CellRecord(Record):
    """With what is needed to find the cell's votes again."""

    dataset: str
    weights_sha256: str | None
    measure: str
    scale: float
    std: float
    dim: int  # of the noise, which leaves out fixed features
    shape: tuple[int, ...] | None = None
    num_classes: int | None = None
    scheme: str
    n0: int | None
    n: int
    seed: int
    precision: str
    clean_accuracy: float | None = None
    noisy_accuracy: float | None = None
    disagreement: float | None = None

    plan: str = Field(pattern=r"^[0-9a-f]{16}$")  # names the table of planned examples
    state: str | None = None  # this and the next four: see `Cell`
    revision: int = 0
    behaviour: Behaviour | None = None
    arithmetic: Arithmetic | None = None
    int8_sha256: str | None = Field(default=None, pattern=r"^[0-9a-f]{64}$")
    code_sha256: str | None = None
    files: tuple[NamedFile, ...] = ()
    stopping_rule: int = 1  # a cell keeps its version for good: see `maths.stopping`
    early_checks: tuple[EarlyCheck, ...] = ()

    # About the dataset. Format 1 did not record these.
    width: float | None = None  # the farthest that a value can move within the bounds, in units
    dataset_files: int | None = None
    dataset_size: int | None = None
    skew: str | None = None  # why the planned examples are no sample of the dataset
    gaps: str | None = None  # says so, if files of the dataset may be missing
    copies: str | None = None  # says so, if many of them are copies of each other
    transparency: str | None = None  # says so, if transparent images have no `background`
    feature_names: tuple[str, ...] | None = None  # this and the next: see `Cell`
    class_names: tuple[str, ...] | None = None
    feature_units: Units | None = None  # 0 for a fixed feature

    @property
    def units(self) -> str | None:
        """What the radii are measured in, unless it is the data's own values."""
        return units_name(self.feature_units, self.feature_names) if self.feature_units else None

    @property
    def input_size(self) -> int:
        return math.prod(self.shape or [self.dim])

    @property
    def features(self) -> Features:
        """As when the cell was sampled, so that `units: std` is not measured again."""
        deviations = self.feature_units or (1.0,) * self.input_size
        return Features(self.feature_names, self.class_names, deviations)

    @property
    def all_warnings(self) -> list[str]:
        of_dataset = self.skew, self.gaps, self.copies, self.transparency
        return [*self.warnings, *filter(None, of_dataset)]

    def sampling_scheme(self) -> Scheme:
        measure = measure_named(self.measure, self.scale, **self.options)
        kind = scheme_for(measure, self.scheme)
        return kind(measure, self.dim, self.n0, self.n, self.stopping_rule, self.width)


class LogRecord(Record):
    """Of an imported log, which has radii and no votes. None stands for what is not known."""

    scheme: Literal["imported"] = "imported"
    n: None = None

    norm: str
    alpha: float | None
    file: str
    file_sha256: str

    # What an exported log records about the run that it came from.
    within_bounds: bool = False
    units: str | None = None  # as for `CellRecord`
    copies: bool = False  # many examples are the same, which a log cannot show: no gate may pass
    open_ball: bool = False  # a radius certifies only what is under it
    lower_bounds: bool = False  # more draws could raise the radii, so no gate may fail on them
    skewed: bool = False  # the examples are no sample of the dataset, so no gate may pass
    outdated: bool = False  # a later submit was refused, or failed on this cell: likewise


class Manifest(BaseModel):
    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    cells: tuple[CellRecord, ...]
    certify: Certify  # what the derived tables answer
    sampled_for: Certify  # what adaptive sampling stopped for; `raycert certify` leaves it alone
    sweep: dict[str, Any]  # the latest sweep, resolved
    submitted: str | None = None  # when that submit began
    # As that submit found them: the attempts whose votes it checked, and the hashes of local files.
    attempts: tuple[str, ...] | None = None
    local_files: dict[str, str] = {}
    class_names: dict[int, str] = {}
    in_memory: bool = False  # made by `Smoothed.evaluate`, so its sweep names no real files
    logs: tuple[LogRecord, ...] = ()  # a run holds cells or imported logs, never both

    @property
    def current(self) -> list[CellRecord]:
        return [cell for cell in self.cells if cell.current]


def from_format_1(manifest: Manifest, attempts: list[dict[str, Any]]) -> Manifest:
    """Fill in what format 1 holds only in the records of its submits."""
    engines = {cell: name for each in attempts for cell, name in each.get("engines", {}).items()}

    width = widest_move(manifest.sweep.get("dataset", {}).get("bounds", (0, 1)), is_8_bit=False)

    def completed(cell: CellRecord) -> CellRecord:
        arithmetic = None
        if cell.precision != "float32" and cell.cell_id in engines:
            is_folded = engines[cell.cell_id].startswith(("folded", "torch.compile"))
            arithmetic = "folded" if is_folded else "as_built"
        return cell.model_copy(update={"arithmetic": arithmetic, "width": width})

    cells = tuple(map(completed, manifest.cells))
    submitted = attempts[-1]["started"] if attempts else None
    return manifest.model_copy(update={"format": FORMAT, "cells": cells, "submitted": submitted})
