"""Answers the driver's jobs, and keeps the classifier and the dataset between them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import torch
from torch import nn

from raycert import locations
from raycert.data import Examples, open_dataset
from raycert.errors import InputError
from raycert.sampling import identify, precisions
from raycert.sampling.calibrating import int8_model
from raycert.sampling.crashes import Crashes
from raycert.sampling.inputs import Read
from raycert.sampling.models import Classifier, load_classifier, state_digest
from raycert.sampling.models.int8.running import as_module
from raycert.sampling.preflight import preflight
from raycert.sampling.replay import Replayer, spot_check
from raycert.sampling.sampler import Sampler
from raycert.sampling.torch_state import seeded
from raycert.sweep import named_files
from raycert.sweep.behaviour import Fingerprint, has_changed
from raycert.sweep.cells import Cell
from raycert.sweep.dataset import Dataset
from raycert.sweep.sweep import Tuning
from raycert.work import (
    Answer,
    Calibrate,
    Calibrated,
    CellError,
    Fingerprinted,
    Identify,
    Identity,
    Job,
    Preflight,
    Probe,
    Replay,
    Replayed,
    TakeFingerprint,
    TryPrecision,
    Unit,
)

_ReadingJob = Calibrate | Probe | Replay | TakeFingerprint | TryPrecision | Unit

_MUST_STAY = "the code and files that it reaches must stay the same, and be so on every node"


@dataclass
class _Held:
    classifier_id: str
    sampler: Sampler
    checked_cells: set[str] = field(default_factory=set)  # whose fingerprint it matches

    def serves(self, cell: Cell) -> bool:
        same_arithmetic = cell.arithmetic in (None, self.sampler.arithmetic)
        return self.classifier_id == cell.classifier_id and same_arithmetic


class Worker:
    """Runs jobs on "cpu" or "cuda". Without a `batch_size` it finds one by measurement."""

    def __init__(
        self,
        device: str,
        batch_size: int | None,
        tuning: Tuning = "safe",
        crashes: Crashes | None = None,
    ) -> None:
        self._device = device
        self._batch_size = batch_size
        self._tuning = tuning
        self._crashes = crashes
        self._held: _Held | None = None
        self._dataset: tuple[Dataset, Examples] | None = None

    def run(self, job: Job) -> Answer:
        """Raises `CellError` if no example of the job's cell can be sampled."""
        cell = job.cell
        if isinstance(job, Identify):
            return self._identity(cell)
        with self.examples(cell).prefetching(_examples_of(job)) as read:
            return self._answer(job, read)

    def _answer(self, job: _ReadingJob, read: Read) -> Answer:
        cell = job.cell
        if isinstance(job, TakeFingerprint | Calibrate):
            return self._in_float32(job, read)
        sampler = self._checked_sampler(cell, read)
        if isinstance(job, Probe):
            return _probed(job, sampler, read)
        if isinstance(job, TryPrecision):
            return precisions.tried(job, sampler, read)
        if isinstance(job, Replay):
            return _replayed(job, sampler, read)
        return sampler.sample(read, cell.measure, cell.sampling.seed, job.pieces, job.draws_ahead)

    def examples(self, cell: Cell) -> Examples:
        if self._dataset is None or self._dataset[0] != cell.dataset:
            self._dataset = None
            with _loading():
                self._dataset = cell.dataset, open_dataset(cell.dataset)
        examples = self._dataset[1]
        if examples.storage.feature_names != cell.feature_names:
            raise CellError(f"{cell.dataset.title} has other columns than when the run was planned")
        return examples

    def sampler(self, cell: Cell) -> Sampler:
        """Of the cell's classifier, in the cell's arithmetic."""
        return self._holding(cell).sampler

    def _identity(self, cell: Cell) -> Identity:
        before = _hashes_here(cell)
        classifier = self._loaded(cell)
        state = state_digest(classifier)  # on the CPU, where it is checked at each load
        behaviour = identify.behaviour_of(self._new_sampler(cell, classifier))
        written = frozenset(location for location, _ in before - _hashes_here(cell))
        return Identity(state, behaviour, written, classifier.from_hub)

    def _in_float32(self, job: TakeFingerprint | Calibrate, read: Read) -> Answer:
        """On the CPU, so that the answer does not depend on the worker's device."""
        cell = job.cell
        sampler = Sampler(self._loaded(cell), cell.shape, copy=False)
        _refuse_other_behaviour(cell, sampler)
        fingerprint = identify.fingerprint_of(sampler, read, cell.measure, job.examples)
        if isinstance(job, TakeFingerprint):
            return Fingerprinted(fingerprint)
        return Calibrated(int8_model(sampler, job.inputs, cell.measure), fingerprint)

    def _holding(self, cell: Cell) -> _Held:
        if self._held is None or not self._held.serves(cell):
            sampler = self._new_sampler(cell, self._loaded(cell))
            _refuse_other_behaviour(cell, sampler)
            self._held = _Held(cell.classifier_id, sampler)
        return self._held

    def _checked_sampler(self, cell: Cell, read: Read) -> Sampler:
        held = self._holding(cell)
        if cell.fingerprint and cell.id not in held.checked_cells:
            if not identify.matches(cell.fingerprint, held.sampler, read, cell.measure):
                raise _other_logits(cell)
            held.checked_cells.add(cell.id)
        return held.sampler

    def _loaded(self, cell: Cell) -> Classifier:
        self._held = None  # two models may not fit on the device
        with _loading():
            classifier = load_classifier(cell)
            _refuse_changed_files(cell)
        return classifier

    def _new_sampler(self, cell: Cell, classifier: nn.Module) -> Sampler:
        with _loading():
            int8 = as_module(cell.int8_model) if cell.int8_model else None
        return Sampler(
            classifier,
            cell.shape,
            device=self._device,
            precision=cell.model.precision,
            arithmetic=cell.arithmetic,
            int8=int8,
            batch_size=self._batch_size,
            tuning=self._tuning,
            copy=False,
            crashes=self._crashes,
        )


def _examples_of(job: _ReadingJob) -> Iterable[int]:
    """In the order that they will be read. A replay chooses its few as it goes."""
    if isinstance(job, Unit):
        return dict.fromkeys(piece.example for piece in job.pieces)
    return () if isinstance(job, Replay) else job.examples


def _probed(job: Probe, sampler: Sampler, read: Read) -> Preflight:
    cell = job.cell
    found = preflight(
        sampler, read, cell.measure, cell.sampling.seed, job.examples, job.draws_ahead
    )
    spread = job.examples[:: max(1, len(job.examples) // 16)]
    return replace(found, fingerprint=_fingerprint(cell, sampler, read, spread))


def _replayed(job: Replay, sampler: Sampler, read: Read) -> Replayed:
    cell = job.cell
    replayer = Replayer(sampler, read, cell.measure, cell.sampling.seed, job.torch_versions)
    comparisons, difference = spot_check(replayer, job)
    if job.are_planned and not comparisons:
        raise CellError("this worker cannot read the examples as the driver did")
    examples = tuple(comparison.stored.example for comparison in comparisons)
    draws = sum(comparison.again.total() for comparison in comparisons)
    return Replayed(draws, difference, _fingerprint(cell, sampler, read, examples))


def _fingerprint(
    cell: Cell, sampler: Sampler, read: Read, examples: tuple[int, ...]
) -> Fingerprint | None:
    if cell.fingerprint or not cell.must_be_built:
        return cell.fingerprint
    return identify.fingerprint_of(sampler, read, cell.measure, examples)


def _hashes_here(cell: Cell) -> set[tuple[str, str]]:
    here = (file.location for file in cell.files if Path(file.location).is_file())
    return {(location, locations.sha256(location)) for location in here}


def _refuse_changed_files(cell: Cell) -> None:
    listed = {location for network in cell.model.networks for location in network.files}
    for file in cell.files:
        if file.location in listed and named_files.hashed(file.location) != file:
            raise CellError(
                f"{file.location} is not what it was when the run was planned: {_MUST_STAY}"
            )


def _refuse_other_behaviour(cell: Cell, sampler: Sampler) -> None:
    if cell.behaviour and has_changed(cell.behaviour, identify.behaviour_of(sampler)):
        raise _other_logits(cell)


def _other_logits(cell: Cell) -> CellError:
    return CellError(
        f"{cell.model.build} gives other logits than when the run was planned: {_MUST_STAY}"
    )


@contextmanager
def _loading() -> Iterator[None]:
    try:
        # A builder that draws random numbers must give every worker the same result.
        with seeded(0, torch.device("cpu")):
            yield
    except (InputError, OSError) as error:
        raise CellError(str(error)) from error
