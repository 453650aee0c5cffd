"""`raycert.load`: from a stored run to the smoothed classifier that it certified."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace

from raycert import usercode
from raycert.analysis.results import Results, read_results
from raycert.data.preparing import Preparer
from raycert.driver import rebuilding
from raycert.driver.replays import StoredVotes
from raycert.errors import InputError
from raycert.progress import Display
from raycert.report.report import Selection
from raycert.report.wording import counted, some
from raycert.sampling.identify import behaviour_of
from raycert.sampling.torch_state import chosen_device
from raycert.sampling.worker import Worker
from raycert.serving.base_classifier import BaseClassifier, taking_turns
from raycert.serving.smoothed import SERVING_DRAWS, LoadedFrom, Smoothed
from raycert.store.manifest import CellRecord
from raycert.sweep import expand
from raycert.sweep.behaviour import has_changed
from raycert.sweep.cells import Cell
from raycert.sweep.dataset import Dataset
from raycert.sweep.settings import SweepFile
from raycert.sweep.sweep import Sweep
from raycert.sweep.validation import validated
from raycert.work import CellError, Replayed

MOST_REPLAYED_DRAWS = 4_000  # a server waits for them as it starts


def load(
    run: str | os.PathLike[str],
    *,
    model: str | None = None,
    measure: str | None = None,
    scale: float | None = None,
    std: float | None = None,
    levels: int | None = None,
    sweep: str | os.PathLike[str] | None = None,
    seed: int | None = None,
) -> Smoothed:
    """The smoothed classifier that a run's cell certified, at the run's alpha.

    `model`, `measure`, `scale`, `std` and `levels` choose the cell, if there are several. One seed
    of a model is named like "ours (seed 1)". Give the run's `sweep` file if its files have moved.
    A model that is no longer what was certified is refused. This EXECUTES THE CODE that the sweep
    names: load only runs that you trust.
    """
    selection = Selection(
        () if model is None else (model,),
        () if measure is None else (str(measure).lower(),),
        () if scale is None else (float(scale),),
        () if std is None else (float(std),),
        () if levels is None else (levels,),
    )
    file = None if sweep is None else SweepFile.at(sweep)
    return load_chosen(read_results(run), selection, file, seed)[0]


def load_chosen(
    results: Results, selection: Selection, file: SweepFile | None, seed: int | None
) -> tuple[Smoothed, Preparer]:
    sweep = rebuilding.sweep_of(results, file, needs_every_file=False)
    record = _chosen(results, selection)
    _refuse_other_preparing(results, sweep, is_table=bool(record.feature_names))
    cell = rebuilding.with_stored_int8(_rebuilt(record, sweep), results.store)
    rebuilding.refuse_replaced_files(record, cell)
    calibrations = rebuilding.calibrations_of(cell, results.store)
    if calibrations and cell.must_be_built:  # a replay runs only the int8 model
        cell = replace(cell, fingerprint=calibrations[0].logits)
    tell = Display().tell
    for network in cell.model.networks:
        if usercode.kind(network.build) in ("file", "module", "exported"):
            tell(f"Running {network.build}, the code that the run's sweep names.")

    device = chosen_device(sweep.resources.gpus_per_worker)
    worker = Worker(device.type, None, sweep.resources.tuning)
    try:
        with taking_turns():
            sampler = worker.sampler(cell)
            if has_changed(record.behaviour, behaviour_of(sampler)):
                raise CellError("it gives other logits than when its votes were drawn")
            replayed = _replayed_draws(worker, cell, record, results)
    except CellError as error:
        raise InputError(f"{record.title} is not what the run certified: {error}") from error
    if replayed:
        tell(f"{record.title}: its hashes match, and {counted(replayed, 'replayed vote')} agree.")
    else:
        tell(
            f"{record.title}: its hashes match. The test set is not here as it was certified, so "
            "no vote was replayed."
        )

    if record.units:
        tell(f"Its radii are in units: {record.units}.")

    preparer = Preparer(cell.dataset, cell.shape, cell.feature_names)
    held_out = tuple(each for calibration in calibrations for each in calibration.examples)
    origin = LoadedFrom(record.model, preparer, record.seed, cell.int8_model, held_out)
    base = BaseClassifier(lambda _: sampler, SERVING_DRAWS)
    alpha = results.manifest.certify.alpha
    return Smoothed._of_run(base, cell.measure, alpha, seed, origin), origin.preparer


def _refuse_other_preparing(results: Results, sweep: Sweep, *, is_table: bool) -> None:
    """These keys decide what `prepare` gives, but a cell's id leaves them to the digests."""
    stored = validated(Dataset, results.manifest.sweep["dataset"]).as_read(is_table=is_table)
    now = sweep.dataset.as_read(is_table=is_table)
    for key in ("bounds", "layout", "channels"):
        if getattr(now, key) != getattr(stored, key):
            raise InputError(
                f"the dataset's '{key}' is not what the run certified: {rebuilding.ELSEWHERE}"
            )


def _chosen(results: Results, selection: Selection) -> CellRecord:
    selection.verify(results.manifest.current)
    records = [record for record in results.manifest.current if selection.keeps(record)]
    if len(records) > 1:
        raise InputError(
            "the run has several cells: choose one by its model, measure, scale, std or levels. "
            f"It has {some([record.title for record in records], most=20)}"
        )
    return records[0]


def _rebuilt(record: CellRecord, sweep: Sweep) -> Cell:
    """Only this cell's own files need to be here."""

    def is_wanted(variant: expand.Variant) -> bool:
        noise = variant.measure.name, variant.measure.scale, variant.measure.options
        same_name = variant.name == record.model or record.model not in sweep.models
        same_seed = variant.model.seed == record.model_seed
        return same_name and same_seed and noise == (record.measure, record.scale, record.options)

    with rebuilding.suggesting_sweep():
        shape = record.shape or (record.dim,)
        cells = expand.cells(sweep, shape, is_wanted, features=record.features)
    shapes = [record.shape] if record.shape else _shapes_of_size(record.dim)
    return rebuilding.rebuilt(record, [replace(c, shape=shape) for shape in shapes for c in cells])


def _shapes_of_size(d: int) -> Iterator[tuple[int, ...]]:
    """Format 1 did not record the shape, but the cell's id tells which of these it is."""
    small = [size for size in range(1, math.isqrt(d) + 1) if d % size == 0]
    divisors = sorted({*small, *(d // size for size in small)})
    yield (d,)
    for channels in divisors:
        yield from ((channels, h, d // channels // h) for h in divisors if d % (channels * h) == 0)


def _replayed_draws(worker: Worker, cell: Cell, record: CellRecord, results: Results) -> int:
    """0 if the test set is out of reach. Raises `CellError` if the votes differ."""
    stored = StoredVotes(results.store)
    if not stored.has_votes(cell.id):
        raise InputError(f"{record.title} has no votes, so nothing was certified: submit its sweep")
    try:
        worker.examples(cell)
    except CellError:
        return 0
    job = stored.replay_job(cell, results.store.plan(record.plan))
    answer = worker.run(replace(job, draws=min(job.draws, MOST_REPLAYED_DRAWS), are_planned=False))
    assert isinstance(answer, Replayed)
    if answer.difference:
        raise CellError(f"it no longer repeats its stored votes ({answer.difference})")
    return answer.draws
