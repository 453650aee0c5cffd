"""The training examples, kept apart from those that are certified."""

import hashlib
import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from raycert.data import Examples, open_dataset
from raycert.driver.training_data import read_alike, training_split
from raycert.errors import InputError
from raycert.sweep.dataset import Dataset
from raycert.sweep.features import matching
from raycert.sweep.sweep import Sweep

MOST_BYTES_HELD = 2**31  # a larger set is read again in each epoch
STRAY_COPIES = 0.01  # public sets repeat a few test images among their training images


class TrainingSet:
    def __init__(
        self,
        sweep: Sweep,
        spec: Dataset | None,
        certified: Examples,
        device: torch.device,
        tell: Callable[[str], None],
    ) -> None:
        spec = spec or training_split(sweep.dataset)
        names = certified.storage.feature_names
        self.shape, self.device = certified.shape, device
        self.bounds = sweep.dataset.as_read(is_table=bool(names)).bounds
        spec = read_alike(spec, sweep.dataset, names)
        self._examples = open_dataset(spec, download=True)
        _refuse_other_columns(self._examples, certified, is_mapped=bool(spec.class_map))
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
        content = [digests[row] for row in keep], labels[keep].tolist(), self.num_classes
        self.digest = hashlib.sha256(repr((content, spec)).encode()).hexdigest()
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
        indices = [int(self._indices[row]) for row in rows]
        with self._examples.prefetching(indices) as read:
            for at, index in enumerate(indices):
                x[at] = read(index).x
        return torch.from_numpy(x).to(self.device)


def _refuse_other_columns(training: Examples, certified: Examples, *, is_mapped: bool) -> None:
    ours, theirs = training.storage, certified.storage
    if not (ours.feature_names and theirs.feature_names):
        return
    pairs = zip(ours.feature_names, theirs.feature_names, strict=False)
    for own, other in pairs:
        if not matching([own], [other]):
            raise InputError(f"it has '{own}' where the certified table has '{other}': remove 'x'")
    # A class may be missing from the end of either, but none may have another number.
    for own, other in zip(ours.class_names, theirs.class_names, strict=False):
        if own != other and not is_mapped:
            raise InputError(
                f"its label '{own}' gets the number that '{other}' has in the certified table: "
                "give the dataset a 'class_map'"
            )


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
