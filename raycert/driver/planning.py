"""What a sweep comes to, worked out before any worker starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from raycert import data
from raycert.errors import InputError
from raycert.maths.measures import Measure
from raycert.store import schemas
from raycert.store.manifest import CellRecord, Manifest
from raycert.store.store import Store
from raycert.sweep import expand
from raycert.sweep.behaviour import has_changed
from raycert.sweep.cells import Cell
from raycert.sweep.sweep import Sweep, mistake

MAX_EXAMPLES_BY_CELLS = 20_000_000
PREFLIGHT_EXAMPLES = 100


@dataclass(frozen=True)
class Plan:
    sweep: Sweep
    cells: list[Cell]
    examples: pa.Table  # `schemas.PLAN`, rising

    @property
    def measures(self) -> dict[Measure, str]:
        """Each measure once, with its name."""
        return {cell.measure: cell.noise_name for cell in self.cells}

    @property
    def preflight_examples(self) -> tuple[int, ...]:
        """Spread over the plan, because folders and many files are sorted by class."""
        indices = self.examples["example"].to_numpy()
        places = np.linspace(0, len(indices) - 1, min(len(indices), PREFLIGHT_EXAMPLES))
        return tuple(indices[places.round().astype(int)].tolist())

    def manifest(self, plan_name: str, earlier: Manifest | None) -> Manifest:
        """This plan's cells as the current ones, followed by those that they supersede."""
        known = {record.cell_id: record for record in (earlier.cells if earlier else ())}
        current = []
        for cell in self.cells:
            facts = _facts(cell)
            facts.update(examples=len(self.examples), plan=plan_name)
            found = known.pop(cell.id, None)  # it keeps what its preflight measured
            # The first one stays while it matches, or small changes could add up unseen.
            if not (found and found.behaviour) or has_changed(found.behaviour, cell.behaviour):
                facts["behaviour"] = cell.behaviour
            current.append(found.model_copy(update=facts) if found else CellRecord(**facts))
        superseded = [record.model_copy(update={"current": False}) for record in known.values()]
        return Manifest(
            cells=(*current, *superseded),
            certify=self.sweep.certify,
            sampled_for=self.sweep.certify,
            sweep=self.sweep.model_dump(mode="json", exclude_defaults=True),
        )

    def as_last_built(self, earlier: Manifest | None) -> "Plan":
        """A guess that builders which bring their own weights still bring the same ones."""
        records = earlier.cells if earlier else ()
        ids = {record.cell_id for record in records}
        states = dict.fromkeys(record.state for record in records if record.state)

        def recognised(cell: Cell) -> Cell:
            guesses = (replace(cell, state=state) for state in states if cell.is_opaque)
            return next((guess for guess in guesses if guess.id in ids), cell)

        return replace(self, cells=[recognised(cell) for cell in self.cells])


def make_plan(sweep: Sweep, *, download: bool) -> Plan:
    """Check the sweep's files and data, and name its cells and examples."""
    with _blaming_dataset(sweep):
        absent = None if download else data.describe(sweep.dataset)
        examples = None if absent else data.open_dataset(sweep.dataset, download=download)
        size, shape = absent or (examples.size, examples.shape)  # type: ignore[union-attr]
        indices = sweep.dataset.subset(size)
    cells = expand.cells(sweep, shape)
    with _blaming_dataset(sweep):
        _check_size(len(indices) * len(cells))
        labels, digests = examples.survey(indices) if examples else (None, None)
    table = schemas.from_columns(
        schemas.PLAN, len(indices), example=indices, label=labels, input_digest=digests
    )
    return Plan(sweep, cells, table)


def earlier_manifest(store: Store) -> Manifest | None:
    manifest = store.manifest()
    if manifest and manifest.logs:
        raise InputError(
            f"{store.location} holds imported logs: give the sweep another 'output'. "
            "'raycert report' shows several runs side by side"
        )
    return manifest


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


def _facts(cell: Cell) -> dict[str, Any]:
    sampling = cell.sampling
    return {
        "cell_id": cell.id,
        "current": True,
        "dataset": cell.dataset.title,
        "model": cell.name,
        "weights_sha256": cell.digests[0].weights or cell.state,
        "measure": cell.measure.name,
        "scale": cell.measure.scale,
        "std": cell.std,
        "dim": cell.dim,
        "scheme": sampling.scheme,
        "n0": sampling.n0 if sampling.scheme == "fixed" else None,
        "n": sampling.n,
        "seed": sampling.seed,
        "precision": cell.model.precision,
        "state": cell.state,
    }
