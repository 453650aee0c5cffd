"""Models that another library runs, behind the face of a torch module."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from raycert.errors import InputError

Array = NDArray[Any]


class Foreign(nn.Module):
    """`run` maps a batch to the model's output. It is also told the device that holds the batch."""

    def __init__(
        self, name: str, run: Callable[[Array, torch.device], Array], *, uses_gpu: bool = False
    ) -> None:
        super().__init__()
        self.name, self.uses_gpu = name, uses_gpu
        self._run = run

    def forward(self, x: Tensor) -> Tensor:
        if x.requires_grad:
            raise InputError(
                f"{self.name} runs outside torch, so it has no gradients: use the same model as a "
                "torch module"
            )
        output = self._run(x.float().numpy(force=True), x.device)
        return torch.tensor(output, device=x.device)

    def extra_repr(self) -> str:
        return self.name  # tuning tells architectures apart by how they print

    def __deepcopy__(self, memo: Any) -> Self:
        return self  # nothing rewrites it


def in_columns(x: Array, columns: list[int]) -> Array:
    rows = x.reshape(len(x), -1)
    return rows if columns == list(range(rows.shape[1])) else rows[:, columns]


def places_among(classes: Sequence[Any], labels: Array) -> Array:
    """Where each of a model's labels stands in its list of classes."""
    known, flat = np.array(classes), labels.reshape(-1)
    if known.dtype.kind == "U":
        flat = flat.astype(str)
    order = known.argsort()
    places: Array = order[known.searchsorted(flat, sorter=order).clip(max=len(known) - 1)]
    if len(strangers := flat[known[places] != flat]):
        raise InputError(
            f"the model gave the label '{strangers[0]}', which is none of its known classes: "
            "list them all in the dataset's 'class_map'"
        )
    return places
