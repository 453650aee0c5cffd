"""Answers the driver's jobs, and keeps the classifier and the dataset between them."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from raycert.data import Examples, open_dataset
from raycert.errors import InputError
from raycert.sampling.identify import behaviour_of
from raycert.sampling.models import Classifier, load_classifier, state_digest
from raycert.sampling.preflight import preflight
from raycert.sampling.sampler import Sampler
from raycert.sampling.torch_state import seeded
from raycert.sampling.tuning import Experience
from raycert.sweep.behaviour import has_changed
from raycert.sweep.cells import Cell
from raycert.sweep.dataset import Dataset
from raycert.work import Answer, CellError, Identify, Identity, Job, Probe


class Worker:
    """Runs jobs on "cpu" or "cuda". Without a `batch_size` it finds one by measurement."""

    def __init__(self, device: str, batch_size: int | None) -> None:
        self._device = device
        self._batch_size = batch_size
        self._experience: Experience = {}
        self._sampler: tuple[str, Sampler] | None = None
        self._dataset: tuple[Dataset, Examples] | None = None

    def run(self, job: Job) -> Answer:
        """Raises `CellError` if no example of the job's cell can be sampled."""
        cell = job.cell
        if isinstance(job, Identify):
            classifier = self._loaded(cell)
            state = state_digest(classifier)  # on the CPU, where it is checked at each load
            return Identity(state, behaviour_of(self._new_sampler(cell, classifier)))
        read = self._examples(cell).read
        sampler = self._sampler_of(cell)
        seed = cell.sampling.seed
        if isinstance(job, Probe):
            return preflight(sampler, read, cell.measure, seed, job.examples, job.draws_ahead)
        return sampler.sample(read, cell.measure, seed, job.pieces, job.draws_ahead)

    def _examples(self, cell: Cell) -> Examples:
        if self._dataset is None or self._dataset[0] != cell.dataset:
            self._dataset = None
            with _loading():
                self._dataset = cell.dataset, open_dataset(cell.dataset)
        return self._dataset[1]

    def _sampler_of(self, cell: Cell) -> Sampler:
        if self._sampler is None or self._sampler[0] != cell.classifier_id:
            sampler = self._new_sampler(cell, self._loaded(cell))
            if cell.behaviour and has_changed(cell.behaviour, behaviour_of(sampler)):
                raise CellError(
                    f"{cell.model.build} gives other logits than when the run was planned: the "
                    "code and files that it reaches must stay the same, and be so on every node"
                )
            self._sampler = cell.classifier_id, sampler
        return self._sampler[1]

    def _loaded(self, cell: Cell) -> Classifier:
        self._sampler = None  # two models may not fit on the device
        with _loading():
            return load_classifier(cell)

    def _new_sampler(self, cell: Cell, classifier: Classifier) -> Sampler:
        return Sampler(
            classifier,
            cell.shape,
            device=self._device,
            precision=cell.model.precision,
            batch_size=self._batch_size,
            copy=False,
            experience=self._experience,
        )


@contextmanager
def _loading() -> Iterator[None]:
    try:
        # A builder that draws random numbers must give every worker the same result.
        with seeded(0, torch.device("cpu")):
            yield
    except (InputError, OSError) as error:
        raise CellError(str(error)) from error
