"""From a stored run back to its cells, for the commands that run its models again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from raycert.analysis.results import Results
from raycert.data import Examples
from raycert.errors import InputError
from raycert.store import int8
from raycert.store.manifest import CellRecord
from raycert.store.store import Store
from raycert.sweep import named_files
from raycert.sweep.cells import Cell
from raycert.sweep.fields import Origin
from raycert.sweep.reader import read_sweep
from raycert.sweep.settings import SweepFile
from raycert.sweep.sweep import Sweep
from raycert.sweep.validation import validated

ELSEWHERE = "give the sweep, with its files as they were, as --sweep FILE, or submit it again"


def sweep_of(results: Results, file: SweepFile | None, *, needs_every_file: bool = True) -> Sweep:
    if results.manifest.logs:
        raise InputError("an imported log names no model: use a run that 'raycert submit' made")
    if results.manifest.in_memory:
        raise InputError(
            "this run is of a model that was in memory, which it cannot rebuild: repeat the "
            "'evaluate', which replays its votes, or use a run that 'raycert submit' made"
        )

    def may_be_absent(key: str, typed: str) -> bool:
        return not needs_every_file

    if file:
        # The file need not name an output, since --output may have given it.
        named = file if file.sets_output else replace(file, output=results.store.location)
        return read_sweep(named, may_be_absent)
    with suggesting_sweep():
        return validated(Sweep, results.manifest.sweep, origin=Origin(Path.cwd(), may_be_absent))


@contextmanager
def suggesting_sweep() -> Iterator[None]:
    """Add a hint about --sweep to errors from reading a stored sweep's files."""
    try:
        yield
    except InputError as error:
        raise InputError(
            f"{error}\nIf the run has moved, or ran as a Ray job, give its sweep as --sweep FILE."
        ) from None


def rebuilt(record: CellRecord, cells: Sequence[Cell]) -> Cell:
    """The one of a sweep's `cells` that the record describes, in the record's arithmetic."""
    stored: dict[str, Any] = {
        "state": record.state,
        "revision": record.revision,
        "arithmetic": record.arithmetic,
        "int8_sha256": record.int8_sha256,
    }
    stored["class_names"] = record.class_names
    for cell in sorted(cells, key=lambda cell: cell.name != record.model):
        same_noise = (cell.measure.name, cell.measure.scale) == (record.measure, record.scale)
        if same_noise and (candidate := replace(cell, **stored)).id == record.cell_id:
            return candidate
    raise InputError(
        f"{record.title}: the weights, code or settings are not those that the run "
        f"certified: {ELSEWHERE}"
    )


def with_stored_int8(cell: Cell, store: Store) -> Cell:
    """A rebuilt int8 cell with the very model that voted. Any other cell stays as it is."""
    if cell.model.precision != "int8":
        return cell
    if cell.int8_sha256 is None:
        raise InputError(f"{cell.title}: the run names no int8 model for it: submit its sweep")
    if model := int8.read_model(store, cell.int8_sha256):
        return cell.with_int8(model)
    raise InputError(
        f"{cell.title}: its int8 model, {store.location}/{int8.model_file(cell.int8_sha256)}, is "
        "lost or altered: restore that file, or submit the sweep again"
    )


def calibrations_of(cell: Cell, store: Store) -> list[int8.Calibration]:
    """Those that gave the cell's int8 model, which is usually one. None for any other cell."""
    if cell.int8_sha256 is None:
        return []
    if found := [each for each in int8.read_calibrations(store) if each.sha256 == cell.int8_sha256]:
        return found
    raise InputError(
        f"{cell.title}: the record of what its int8 model was calibrated on is lost or altered: "
        f"restore {store.location}/{int8.FOLDER}, or submit the sweep again"
    )


def refuse_other_features(record: CellRecord, examples: Examples) -> None:
    is_same_shape = record.shape in (None, examples.shape)
    if not is_same_shape or examples.storage.feature_names != record.feature_names:
        raise InputError(f"the dataset's inputs are not those that the run certified: {ELSEWHERE}")


def refuse_replaced_files(record: CellRecord, cell: Cell) -> None:
    if names := named_files.replaced(record.files, cell.files):
        raise InputError(
            f"{record.title}: {' and '.join(names)} changed after the run certified it: "
            + ELSEWHERE
        )
