"""Giving each int8 cell its model: the one that the run has stored, or else a new one.

A cell's id hashes that model's bytes, so the votes of two calibrations are never added together.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from raycert.driver import held_out
from raycert.driver.planning import Plan, earlier_records
from raycert.driver.revisions import Records
from raycert.driver.workers import Workers
from raycert.store import int8
from raycert.store.int8 import Calibration
from raycert.store.store import Store
from raycert.sweep import named_files
from raycert.sweep.behaviour import Fingerprint, has_changed
from raycert.sweep.cells import Cell
from raycert.work import Calibrate, Calibrated, Fingerprinted, Identify, Identity, TakeFingerprint

# No replay runs the float32 model, so its logits must show even a small change.
_TOLERANCE = 1e-4

Tell = Callable[[str], None]


def with_int8_models(
    plan: Plan,
    errors: dict[str, str],
    records: Records,
    store: Store,
    workers: Workers,
    tell: Tell,
) -> tuple[Plan, dict[str, str]]:
    """The plan without the examples that were calibrated on, and why some cells have no model."""
    if plan.in_memory or not _has_int8(plan):
        return plan, errors
    earlier, errors = int8.read_calibrations(store), dict(errors)
    cells = []
    for cell in plan.cells:
        if cell.awaits_calibration and cell.id not in errors:
            found = _with_stored_model(
                cell, _likeliest_first(earlier, records), store, workers, tell
            )
            if isinstance(found, str):
                errors[cell.id] = found
            else:
                cell = found
        cells.append(cell)

    lacking = [cell for cell in cells if cell.awaits_calibration and cell.id not in errors]
    made = calibrated(lacking, _without(plan, earlier), workers, tell)
    for cell, answer in zip(lacking, made, strict=True):
        if isinstance(answer, str):
            errors[cell.id] = answer
            continue
        calibration, model = answer
        int8.write(store, calibration, model)
        earlier.append(calibration)
        cells[cells.index(cell)] = cell.with_int8(model)
    kept = _without(plan, earlier)
    for note in held_out.left_out_note(plan, kept):
        tell(f"Note: {note}")
    return replace(kept, cells=cells), errors


def as_stored(plan: Plan, store: Store) -> Plan:
    """Without the examples that the run's calibrations so far take from it."""
    return _without(plan, int8.read_calibrations(store)) if _has_int8(plan) else plan


def as_last_calibrated(cell: Cell, store: Store, workers: Workers) -> Cell | str:
    """For a cell that is only planned: with the stored model that a submit would use, if any."""
    records = earlier_records(store)
    calibrations = _likeliest_first(int8.read_calibrations(store), records)
    if calibrations and cell.is_opaque:
        [answer] = workers.gather([Identify(cell)])
        if not isinstance(answer, Identity):
            return str(answer)
        cell = replace(cell, state=answer.state)
    return _with_stored_model(cell, calibrations, store, workers, lambda _: None)


def outlook(plan: Plan, store: Store) -> Iterator[str]:
    if _has_int8(plan) and not int8.read_calibrations(store):
        yield (
            "The first submit calibrates int8 on the training data, or else on examples outside "
            f"the subset. Failing those, it leaves up to {held_out.ENOUGH} of the subset out."
        )


def calibrated(
    cells: Sequence[Cell], plan: Plan, workers: Workers, tell: Tell
) -> list[tuple[Calibration, bytes] | str]:
    """For each cell a new model, or why it has none. Nothing is stored."""
    sets = list(held_out.calibration_sets(cells, plan))
    spread = plan.preflight_examples[:: max(1, len(plan.preflight_examples) // 16)]
    jobs = [Calibrate(cell, own.inputs, spread) for cell, own in zip(cells, sets, strict=True)]
    made: list[tuple[Calibration, bytes] | str] = []
    for cell, own, answer in zip(cells, sets, workers.gather(jobs), strict=True):
        if not isinstance(answer, Calibrated):
            made.append(str(answer))
            continue
        tell(f"{cell.title}: int8 is calibrated on {own.origin}.")
        calibration = Calibration(
            calibration_id=cell.calibration_id,
            sha256=hashlib.sha256(answer.model).hexdigest(),
            examples=own.examples,
            files=cell.files,
            fingerprint=tuple((*key, logits) for key, logits in answer.fingerprint.items()),
        )
        made.append((calibration, answer.model))
    return made


def _has_int8(plan: Plan) -> bool:
    return any(cell.model.precision == "int8" for cell in plan.cells)


def _without(plan: Plan, calibrations: Iterable[Calibration]) -> Plan:
    return held_out.without(plan, (each for one in calibrations for each in one.examples))


def _likeliest_first(calibrations: list[Calibration], records: Records) -> list[Calibration]:
    """Those of the current cells, then of the latest ones, and last any that no cell has used."""
    used = [record.int8_sha256 for record in records.values()]
    return sorted(calibrations, key=lambda one: [*used, one.sha256].index(one.sha256))


def _with_stored_model(
    cell: Cell, calibrations: list[Calibration], store: Store, workers: Workers, tell: Tell
) -> Cell | str:
    """With the one that was made from its float32 model as it is now, if any. Or why it fails."""
    for calibration in calibrations:
        is_own = calibration.calibration_id == cell.calibration_id
        if not is_own or named_files.replaced(calibration.files, cell.files):
            continue
        if cell.must_be_built:
            [answer] = workers.gather([fingerprint_job(cell, calibration)])
            if not isinstance(answer, Fingerprinted):
                return str(answer)
            if not is_made_from(calibration, answer.fingerprint):
                continue
        if model := int8.read_model(store, calibration.sha256):
            return cell.with_int8(model)
        tell(
            f"Warning: {cell.title}: {store.location}/{int8.model_file(calibration.sha256)} is "
            "lost or altered. Its votes count only if calibrating again gives the same bytes."
        )
    return cell


def fingerprint_job(cell: Cell, calibration: Calibration) -> TakeFingerprint:
    return TakeFingerprint(cell, tuple(example for example, _ in calibration.logits))


def is_made_from(calibration: Calibration, now: Fingerprint) -> bool:
    before = calibration.logits
    shared = [key for key in before if key in now]
    old, new = (sum((each[key] for key in shared), ()) for each in (before, now))
    return bool(shared) and not has_changed(old, new, _TOLERANCE)
