"""`Smoothed.evaluate`: the driver's own job, on a model and data that are in memory."""

import os
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.utils.data import DataLoader, Dataset, RandomSampler

from raycert.data import Examples, columns
from raycert.data.frames import is_frame
from raycert.data.spooled import Spooled
from raycert.driver import held_out
from raycert.driver import submit as driver
from raycert.driver.grids import refuse_off_grid
from raycert.driver.planning import Plan, plan_of
from raycert.driver.workers import InlinePool
from raycert.errors import InputError
from raycert.maths.measures import Measure
from raycert.progress import Display
from raycert.run import Run
from raycert.sampling.host import answered
from raycert.sampling.models import Classifier
from raycert.sampling.sampler import Sampler
from raycert.sampling.torch_state import seeded
from raycert.sampling.worker import Worker
from raycert.serving.base_classifier import BaseClassifier, Inputs, taking_turns
from raycert.store.int8 import HeldOut
from raycert.store.store import Store
from raycert.sweep.cells import Cell, Digests
from raycert.sweep.dataset import NO_BOUNDS
from raycert.sweep.fields import expanded
from raycert.sweep.sweep import Sweep
from raycert.sweep.validation import validated
from raycert.work import Answer, CellError, Job, Lost

_BATCH = 256


@dataclass(frozen=True)
class Evaluation:
    base: BaseClassifier
    name: str
    measure: Measure
    seed: int | None
    as_inputs: Callable[[Any], Inputs]
    feature_names: tuple[str, ...] | None
    int8_model: bytes | None = None
    held_out: tuple[HeldOut, ...] = ()

    def run(self, data: Any, n: int, certify: dict[str, Any], output: Any) -> Run:
        if output is not None:
            return self._stored(data, n, certify, output)
        folder = tempfile.mkdtemp(prefix="raycert-")
        try:
            run = self._stored(data, n, certify, folder)
        except BaseException:
            shutil.rmtree(folder)
            raise
        weakref.finalize(run, _remove_if_ours, folder, os.getpid())
        return run

    def _stored(self, data: Any, n: int, certify: dict[str, Any], output: Any) -> Run:
        noise = {"measure": self.measure.name, self.measure.parameter: self.measure.scale}
        dataset = type(data.dataset if isinstance(data, DataLoader) else data).__name__
        keys = {
            "output": output,
            "dataset": {"build": f"memory:{dataset}"},
            "models": {self.name: {"build": "memory:model"}},
            "noise": noise | self.measure.options,
            "sampling": {"scheme": "adaptive", "n": n, "seed": self._seed_for(output)},
            "certify": certify,
        }
        worker = _WorkerInMemory(self.base)
        results = driver.submit(
            validated(Sweep, keys),
            lambda *_: nullcontext(InlinePool(worker.answer)),
            lambda sweep: self._plan(sweep, data, worker),
        )
        return Run(results)

    def _plan(self, sweep: Sweep, data: Any, worker: "_WorkerInMemory") -> Plan:
        # A DataLoader draws from torch's generator, and must give the same again to resume.
        with taking_turns(), seeded(0, torch.device("cpu")):
            examples = Spooled((self.as_inputs(x), y) for x, y in _batches(data))
            precision = self.base.sampler(examples.shape).precision
        worker.held_examples = examples
        # Radii "within bounds" would be false for bounds that the data do not keep.
        bounds = (0, 1) if examples.least >= 0 and examples.most <= 1 else NO_BOUNDS
        dataset = sweep.dataset.model_copy(update={"bounds": bounds})
        model = sweep.models[self.name].model_copy(update={"precision": precision})
        sweep = sweep.model_copy(update={"dataset": dataset, "models": {self.name: model}})
        digests = (Digests(source=None, weights=None),)
        cell = Cell(
            self.name, dataset, examples.shape, model, digests, self.measure, sweep.sampling
        )
        cell = replace(cell, feature_names=self.feature_names)
        refuse_off_grid([cell], examples, range(examples.size))
        cell = cell.with_int8(self.int8_model) if self.int8_model else cell
        plan = replace(plan_of(sweep, [cell], examples, examples.size), in_memory=True)
        kept = held_out.without(plan, self.held_out)
        for note in held_out.left_out_note(plan, kept):
            Display().tell(f"Note: {note}")
        return kept

    def _seed_for(self, output: Any) -> int:
        """Without a seed of its own, a stored evaluation keeps the one that it began with."""
        if self.seed is not None:
            return self.seed
        location = os.fspath(output)
        manifest = Store(location if "://" in location else str(expanded(location))).manifest()
        return manifest.current[0].seed if manifest and manifest.current else secrets.randbits(62)


class _WorkerInMemory(Worker):
    """Builds nothing: the model and the examples are here already."""

    held_examples: Examples

    def __init__(self, base: BaseClassifier) -> None:
        super().__init__("cpu", None)
        self._base = base

    def answer(self, job: Job) -> Answer | CellError | Lost:
        with taking_turns():
            return answered(self, job)

    def examples(self, cell: Cell) -> Examples:
        return self.held_examples

    def _loaded(self, cell: Cell) -> Classifier:
        return cast(Classifier, self._base.sampler(cell.shape).module)

    def _new_sampler(self, cell: Cell, classifier: nn.Module) -> Sampler:
        return self._base.sampler(cell.shape)


def _batches(data: Any) -> Iterator[tuple[Any, NDArray[Any]]]:
    try:
        for batch in _loader(data):
            if isinstance(batch, Mapping):
                names = [str(name) for name in batch]
                x = columns.choose(names, "x", None, (*columns.INPUTS, "pixel_values"), "a batch")
                batch = batch[x], batch[columns.choose(names, "y", None, columns.LABELS, "a batch")]
            if not isinstance(batch, tuple | list) or len(batch) < 2:
                raise InputError("each batch must be (inputs, labels): 'certify' needs no labels")
            labels = batch[1]
            yield batch[0], np.asarray(labels.cpu() if torch.is_tensor(labels) else labels)
    except TypeError as error:
        raise InputError(
            f"the data cannot be read in batches ({error}): give a DataLoader, a Dataset or (x, y) "
            "whose inputs are tensors, as from torchvision's ToTensor"
        ) from error


def _loader(data: Any) -> Iterable[Any]:
    if isinstance(data, DataLoader):
        shuffles = type(data.sampler) is RandomSampler and not data.sampler.replacement
        if not shuffles or len(data.sampler) != len(data.dataset):  # type: ignore[arg-type]
            return data
        # In order, an example's number is its index in the dataset, as in a sweep's run.
        settings = {"num_workers": data.num_workers, "collate_fn": data.collate_fn}
        return DataLoader(data.dataset, data.batch_size, **settings)  # type: ignore[arg-type]
    if isinstance(data, tuple | list) and len(data) == 2 and hasattr(data[0], "shape"):
        x, y = data
        if len(x) != len(y):
            raise InputError(f"there are {len(x):,} inputs and {len(y):,} labels: give one each")
        if is_frame(x):
            return [(x, y)]
        return ((x[at : at + _BATCH], y[at : at + _BATCH]) for at in range(0, len(x), _BATCH))
    is_dataset = isinstance(data, Dataset) or hasattr(data, "__getitem__")
    return DataLoader(data, _BATCH) if is_dataset else data


def _remove_if_ours(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # a forked process leaves it to its parent
        shutil.rmtree(folder, ignore_errors=True)
