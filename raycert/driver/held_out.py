"""The examples that int8 models are calibrated on, and keeping them from being certified."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from raycert.data import Example, Examples, open_dataset
from raycert.data.examples import Indices, digest
from raycert.driver.planning import Plan
from raycert.driver.training_data import read_alike, training_split
from raycert.errors import InputError
from raycert.report.wording import counted
from raycert.store.int8 import HeldOut
from raycert.sweep.cells import Cell
from raycert.sweep.dataset import Dataset

WANTED = 64
# Planned examples are given up only to reach this many, and this share of the plan at most.
ENOUGH, MOST_OF_PLAN = 32, 0.1
_MOST_TRIED = 1024


@dataclass(frozen=True)
class CalibrationSet:
    examples: tuple[HeldOut, ...]
    inputs: NDArray[np.float32]
    origin: str  # in words


def without(plan: Plan, held_out: Iterable[HeldOut]) -> Plan:
    """The plan without these examples. They are known by their content too, since data can move."""
    held = set(held_out)
    indices = plan.examples["example"].to_numpy()
    digests = plan.examples["input_digest"]
    placed = {each.index: each for each in held if each.index is not None}
    is_held = np.isin(indices, list(placed))
    if plan.in_memory:  # which may be any data
        for row in np.flatnonzero(is_held):
            is_held[row] = digests[row].as_py() in placed[indices[row]].digests

    known = [name for each in held if not each.may_repeat for name in each.digests]
    rows = np.flatnonzero(pc.is_in(digests, pa.array(known, pa.string())).to_numpy())
    seen = {digests[row].as_py() for row in rows[is_held[rows]]}
    # Equal vectors are often different cases, and to drop them all would skew the rest.
    drops_copies = len(plan.cells[0].shape) > 1
    for row in rows:
        is_held[row] |= drops_copies or digests[row].as_py() not in seen
        seen.add(digests[row].as_py())

    if is_held.all():
        raise InputError(
            "an int8 model was calibrated on every one of these examples, so none may be "
            "certified: choose more of them"
        )
    return replace(plan, examples=plan.examples.filter(~is_held))


def left_out_note(planned: Plan, kept: Plan) -> Iterator[str]:
    if count := len(planned.examples) - len(kept.examples):
        yield (
            f"{count:,} of the {len(planned.examples):,} examples chosen are left out of every "
            "cell, since int8 is calibrated on them."
        )


def calibration_sets(cells: Iterable[Cell], plan: Plan) -> Iterator[CalibrationSet]:
    """One for each cell. Cells with the same training data share theirs."""
    found: dict[str, CalibrationSet] = {}
    for cell in cells:
        training = plan.sweep.train.under(cell.model.train).dataset
        if training is None and cell.dataset.name:
            training = training_split(cell.dataset)
        if repr(training) not in found:
            found[repr(training)] = _calibration_set(plan, training)
        yield found[repr(training)]


def _calibration_set(plan: Plan, training: Dataset | None) -> CalibrationSet:
    """Training examples, or else the dataset's unplanned ones, or else a few planned ones."""
    planned = set(plan.examples["input_digest"].to_pylist())
    enough = min(ENOUGH, max(1, int(MOST_OF_PLAN * len(plan.examples))))
    why = "the sweep has no 'train.dataset'"
    if training and _is_certified_data(training, plan):
        why = "the training data is that same dataset"
    elif training:
        try:
            found = _of_training(plan, training, planned)
            if len(found) >= enough:
                return _joined(found, _as_training(found, planned))
            why = "the training data has too few examples that are not certified"
        except (InputError, OSError) as error:
            why = f"the training data cannot be used here ({error})"

    dataset, indices = open_dataset(plan.sweep.dataset), plan.examples["example"].to_numpy()
    others = _readable(dataset, np.setdiff1d(np.arange(dataset.size), indices))
    found = _without_copies(others, planned)
    if len(indices) > 1 and len(found) < enough:
        found += islice(_readable(dataset, indices), enough - len(found))
        # In the order that calibrating again will give them, when none is planned any more.
        found = list(_readable(dataset, np.array([index for index, _ in found], np.int64)))
    if not found:
        raise InputError("int8 needs examples to calibrate on: name some as 'train.dataset'")
    count = counted(len(found), "example")
    return _joined(found, f"{count} of the dataset, which this run will never certify, as {why}")


_Found = list[tuple[int | None, Example]]


def _is_certified_data(training: Dataset, plan: Plan) -> bool:
    """Under other labels, or decoded otherwise, its digests would not show that."""
    source = {"name", "split", "path", "build", "args"}
    if not plan.cells[0].feature_names:  # one file may hold several arrays
        source.add("x")
    return training.model_dump(include=source) == plan.sweep.dataset.model_dump(include=source)


def _of_training(plan: Plan, spec: Dataset, planned: set[str]) -> _Found:
    first = plan.cells[0]
    spec = read_alike(spec, plan.sweep.dataset, first.feature_names)
    examples = open_dataset(spec)
    if (examples.shape, spec.bounds) != (first.shape, first.dataset.bounds):
        raise InputError("its inputs have another shape, or other bounds")
    readable = _readable(examples, spec.subset(examples.size))
    return _without_copies(((None, example) for _, example in readable), planned)


def _as_training(found: _Found, planned: set[str]) -> str:
    told = counted(len(found), "training example")
    if equal := sum(example.digest in planned for _, example in found):
        told += (
            f", of which {equal} equal certified ones. As rows repeat in this data, they count as "
            "other cases: make sure that 'train.dataset' holds no copy of the test set"
        )
    return told


def _without_copies(candidates: Iterator[tuple[int | None, Example]], planned: set[str]) -> _Found:
    first = list(islice(candidates, WANTED))
    if _repeat_by_nature(first):  # passing over the common rows would leave only rare ones out
        return first
    unplanned = (each for each in chain(first, candidates) if each[1].digest not in planned)
    return list(islice(unplanned, WANTED))


def _repeat_by_nature(found: _Found) -> bool:
    """A few stray copies in a table would hardly meet in so small a sample."""
    are_vectors = all(example.x.ndim == 1 for _, example in found)
    return are_vectors and len({example.digest for _, example in found}) < len(found)


def _readable(examples: Examples, indices: Indices) -> Iterator[tuple[int | None, Example]]:
    """In a random order that is always the same, so that calibrating again gives the same model."""
    rank = np.random.PCG64([0, 8]).random_raw(examples.size)[indices]
    for index in indices[np.argsort(rank, kind="stable")][:_MOST_TRIED].tolist():
        with suppress(InputError):
            example = examples.read(index)
            if np.isfinite(example.x).all():
                yield index, example


def _joined(found: _Found, origin: str) -> CalibrationSet:
    inputs = np.stack([example.x for _, example in found]).astype(np.float32, order="C") + 0
    may_repeat = _repeat_by_nature(found)
    examples = tuple(
        HeldOut(index=at, digests=(each.digest, digest(each.label, x.data)), may_repeat=may_repeat)
        for (at, each), x in zip(found, inputs, strict=True)
    )
    return CalibrationSet(examples, inputs, origin)
