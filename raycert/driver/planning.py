"""What a sweep comes to, worked out before any worker starts."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from raycert import data
from raycert.driver.deviations import refuse_drift
from raycert.driver.grids import refuse_off_grid
from raycert.errors import InputError
from raycert.maths.stopping import LATEST_RULE
from raycert.schemes import Scheme
from raycert.store import schemas
from raycert.store.manifest import CellRecord, Manifest
from raycert.store.store import Store
from raycert.sweep import expand, named_files
from raycert.sweep.cells import Cell
from raycert.sweep.dataset import NO_BOUNDS, widest_move
from raycert.sweep.features import Features
from raycert.sweep.sweep import Sweep, mistake

MAX_EXAMPLES_BY_CELLS = 20_000_000
PREFLIGHT_EXAMPLES = 100


@dataclass(frozen=True)
class Plan:
    sweep: Sweep
    cells: list[Cell]
    examples: pa.Table  # `schemas.PLAN`, rising
    survey: data.Survey | None  # None for a named dataset that is yet to be downloaded
    in_memory: bool = False  # see `Manifest`

    @property
    def schemes(self) -> dict[str, Scheme]:
        """That of each noise, by the noise's name."""
        return {cell.noise_name: replace(cell.scheme, width=self.width) for cell in self.cells}

    @property
    def width(self) -> float | None:
        """The farthest that any value can move within the bounds, in its own unit."""
        first = self.cells[0]  # all cells share their dataset
        if first.dataset.bounds == NO_BOUNDS:
            return None
        is_8_bit = self.survey is not None and self.survey.is_8_bit
        width = widest_move(first.dataset.bounds, is_8_bit=is_8_bit)
        least_unit = min(filter(None, first.measure.units or [1]))
        return width if least_unit == 1 else math.nextafter(width / least_unit, math.inf)

    @property
    def preflight_examples(self) -> tuple[int, ...]:
        """Spread over the plan, because folders and many files are sorted by class."""
        indices = self.examples["example"].to_numpy()
        places = np.linspace(0, len(indices) - 1, min(len(indices), PREFLIGHT_EXAMPLES))
        return tuple(indices[places.round().astype(int)].tolist())

    @property
    def warnings(self) -> list[str]:
        """About the sweep and the planned examples."""
        warnings = []
        if self.sweep.noise and all(model.noise for model in self.sweep.models.values()):
            warnings.append(
                "every model has its own 'noise', so the top-level 'noise' does nothing: remove "
                "it, and change a model's as models.NAME.noise"
            )
        if survey := self.survey:
            found = filter(None, [survey.skew, survey.gaps, survey.copies, survey.transparency])
            warnings += [*survey.remarks, *found]
        return warnings

    def manifest(
        self, plan_name: str, earlier: Mapping[str, CellRecord], has_votes: Callable[[str], bool]
    ) -> Manifest:
        """This plan's cells as the current ones, followed by those that they supersede."""
        current = {}
        for cell in self.cells:
            facts: dict[str, Any] = facts_of(cell) | self._dataset_facts | {"plan": plan_name}
            if cell.id in earlier and has_votes(cell.id):
                current[cell.id] = _carried_on(earlier[cell.id], facts)
            elif has_votes(cell.id):  # the record is lost, so assume the oldest stopping rule
                current[cell.id] = CellRecord(**facts, stopping_rule=1)
            else:
                current[cell.id] = CellRecord(**facts, stopping_rule=LATEST_RULE)
        superseded = [
            record.model_copy(update={"current": False})
            for record in earlier.values()
            if record.cell_id not in current
        ]
        return Manifest(
            cells=(*current.values(), *superseded),
            certify=self.sweep.certify,
            sampled_for=self.sweep.certify,
            sweep=self.sweep.model_dump(mode="json", exclude_defaults=True),
            class_names=self.survey.class_names if self.survey else {},
            in_memory=self.in_memory,
            local_files=expand.local_files(self.sweep, self.cells),
        )

    @property
    def _dataset_facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"examples": len(self.examples), "width": self.width}
        if survey := self.survey:
            facts |= {"dataset_files": survey.files, "dataset_size": survey.size}
            facts |= {"skew": survey.skew, "gaps": survey.gaps, "copies": survey.copies}
            facts["transparency"] = survey.transparency
        return facts


def make_plan(sweep: Sweep, *, download: bool, recorded: Features | None = None) -> Plan:
    """Check the sweep's files and data, and name its cells and examples.

    `recorded` features lend their deviations to `units: std`, in place of the data's.
    """
    with _blaming_dataset(sweep):
        absent = None if download else data.describe(sweep.dataset)
        examples = None if absent else data.open_dataset(sweep.dataset, download=download)
        size, shape = absent or (examples.size, examples.shape)  # type: ignore[union-attr]
        features = data.features_of(sweep.dataset, examples) if examples else Features()
        if not recorded:
            refuse_drift(features, sweep.output)
        elif (features.names, shape) == (recorded.names, (len(recorded.deviations or ()),)):
            features = replace(features, deviations=recorded.deviations)
    return plan_of(sweep, expand.cells(sweep, shape, features=features), examples, size)


def plan_of(sweep: Sweep, cells: list[Cell], examples: data.Examples | None, size: int) -> Plan:
    with _blaming_dataset(sweep):
        indices = sweep.dataset.subset(size)
        _check_size(len(indices) * len(cells))
        survey = data.survey(sweep.dataset, examples, indices) if examples else None
    labels, digests = (survey.labels, survey.digests) if survey else (None, None)
    table = schemas.from_columns(
        schemas.PLAN, len(indices), example=indices, label=labels, input_digest=digests
    )
    if survey and survey.class_names and not sweep.dataset.class_map:
        cells = [_with_class_names(cell, survey.class_names) for cell in cells]
    # The table has the digests now, in far less memory.
    plan = Plan(sweep, cells, table, survey and survey._replace(digests=[]))
    if examples:
        with _blaming_dataset(sweep):
            refuse_off_grid(cells, examples, plan.preflight_examples)
    return plan


def earlier_records(store: Store) -> dict[str, CellRecord]:
    """Every cell that the run has had, by its id."""
    manifest = store.manifest()
    if manifest and manifest.logs:
        raise InputError(
            f"{store.location} holds imported logs: give the sweep another 'output'. "
            "'raycert report' shows several runs side by side"
        )
    return {record.cell_id: record for record in (manifest.cells if manifest else ())}


def _with_class_names(cell: Cell, names: Mapping[int, str]) -> Cell:
    """Other cells do without them, so that renaming a class folder orphans no votes."""
    if cell.class_names or not cell.model.names_its_classes:
        return cell
    return replace(cell, class_names=tuple(names[index] for index in sorted(names)))


def _carried_on(record: CellRecord, facts: dict[str, Any]) -> CellRecord:
    """The record of a cell with votes keeps what was known of the model that drew them."""
    # The first behaviour stays, or small changes could add up unseen.
    behaviour = record.behaviour or facts["behaviour"]
    names = {file.name for file in facts["files"]}
    no_longer_named = tuple(file for file in record.files if file.name not in names)
    files = (*facts["files"], *no_longer_named)
    if named_files.replaced(record.files, files):  # and the model failed, so nothing was replayed
        files = record.files
    return record.model_copy(update=facts | {"behaviour": behaviour, "files": files})


@contextmanager
def _blaming_dataset(sweep: Sweep) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise mistake(sweep, ("dataset",), str(error)) from error


def _check_size(size: int) -> None:
    if size > MAX_EXAMPLES_BY_CELLS:
        raise InputError(
            f"{size:,} examples x cells pass a run's limit of {MAX_EXAMPLES_BY_CELLS:,}: "
            "take a subset with 'every' or 'sample', or split the sweep"
        )


def facts_of(cell: Cell) -> dict[str, Any]:
    """Those fields of its record that the cell itself decides."""
    return {
        "cell_id": cell.id,
        "current": True,
        "dataset": cell.dataset.title,
        "model": cell.name,
        "model_seed": cell.model.seed,
        "weights_sha256": cell.weights_sha256,
        "code_sha256": cell.digests[0].source,
        "files": cell.files,
        "measure": cell.measure.name,
        "scale": cell.measure.scale,
        "options": cell.measure.options,
        "std": cell.std,
        "dim": cell.dim,
        "shape": cell.shape,
        "feature_names": cell.feature_names,
        "feature_units": cell.measure.units,
        "class_names": cell.class_names,
        "scheme": cell.scheme.name,
        "n0": cell.scheme.n0,
        "n": cell.scheme.n,
        "seed": cell.sampling.seed,
        "precision": cell.model.precision,
        "arithmetic": cell.arithmetic,
        "int8_sha256": cell.int8_sha256,
        "state": cell.state,
        "revision": cell.revision,
        "behaviour": cell.behaviour,
    }
