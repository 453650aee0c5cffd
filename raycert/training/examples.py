"""The training examples, kept apart from those that are certified."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from raycert.data import Examples, open_dataset
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset
from raycert.sweep.sweep import Sweep

MOST_BYTES_HELD = 2**31  # a larger set is read again in each epoch
STRAY_COPIES = 0.01  # public sets repeat a few test images among their training images


class TrainingSet:
    def __init__(
        self, sweep: Sweep, certified: Examples, device: torch.device, tell: Callable[[str], None]
    ) -> None:
        spec = sweep.train.dataset or _training_split(sweep.dataset)
        self._examples = open_dataset(spec, download=True)
        self.shape, self.bounds, self.device = certified.shape, sweep.dataset.bounds, device
        if (self._examples.shape, spec.bounds) != (self.shape, self.bounds):
            raise InputError(
                f"its examples have shape {self._examples.shape} and bounds {spec.bounds}, but the "
                f"certified ones have {self.shape} and {self.bounds}: make them alike"
            )
        indices = spec.subset(self._examples.size)
        labels, digests = self._examples.survey(indices)
        held_labels, held_out = certified.survey(sweep.dataset.subset(certified.size))
        keep = _without_copies(digests, held_out, tell)
        self._indices, self._labels = indices[keep], torch.from_numpy(labels[keep]).to(device)
        self.num_classes = max(2, 1 + int(max(labels.max(), held_labels.max())))
        fits = 4 * len(self) * math.prod(self.shape) <= MOST_BYTES_HELD
        if fits:
            tell(f"Reading {len(self):,} training examples.")
        self._held = self._read(range(len(self))) if fits else None

    def __len__(self) -> int:
        return len(self._indices)

    def batch(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The inputs and labels at these positions, on the device."""
        x = self._read(rows.tolist()) if self._held is None else self._held[rows]
        return x, self._labels[rows]

    def _read(self, rows: Sequence[int]) -> Tensor:
        x = np.empty((len(rows), *self.shape), np.float32)
        for at, row in enumerate(rows):
            x[at] = self._examples.read(int(self._indices[row])).x
        return torch.from_numpy(x).to(self.device)


def _training_split(certified: Dataset) -> Dataset:
    if certified.name is None:
        raise InputError(
            "only a named set brings its own training split: say what to train on, as in "
            "'train: {dataset: {path: train.npz}}'"
        )
    source = certified.model_dump(include={"name", "root", "resize", "crop", "bounds"})
    return Dataset(**source, split="train")


def _without_copies(
    digests: list[str], held_out: list[str], tell: Callable[[str], None]
) -> list[int]:
    """The positions of the training examples that are not certified. Content decides, not files."""
    shared = set(held_out).intersection(digests)
    keep = [row for row, digest in enumerate(digests) if digest not in shared]
    if len(shared) > STRAY_COPIES * len(held_out) or not keep:
        raise InputError(
            f"it holds {len(shared):,} of the {len(held_out):,} examples that are certified, which "
            "would flatter the results: train on others, with 'split: train', 'start' or 'stop'"
        )
    if shared:
        tell(f"Training examples left out, as copies of certified ones: {len(digests) - len(keep)}")
    return keep
