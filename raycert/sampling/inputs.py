"""Examples on their way to the device, read ahead of the sampling."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from raycert.data import Example
from raycert.errors import InputError
from raycert.sampling.perturbations import Perturbation

Read = Callable[[int], Example]

# Small examples travel in groups, as a hand-over between threads costs more than reading one.
_GROUP_VALUES = 2**16
_GROUP_EXAMPLES = 128
_GROUPS_AHEAD = 4


class Input(NamedTuple):
    x: Tensor  # flat, float32, on the device
    label: int
    digest: str


_Group = dict[int, Example | str]


def checking(read: Read, perturbation: Perturbation) -> Read:
    """`read`, but it refuses an input that cannot be certified under this noise."""

    def checked(index: int) -> Example:
        example = read(index)
        perturbation.check(example.x)
        return example

    return checked


def read_ahead(
    read: Read, examples: Sequence[int], shape: Sequence[int], device: torch.device
) -> Iterator[tuple[int, Input | str]]:
    """Each example in turn, or why it cannot be used. Only a few are in memory at once."""
    size = min(_GROUP_EXAMPLES, max(1, _GROUP_VALUES // math.prod(shape)))
    if len(examples) <= size:
        yield from _upload(_read_group(read, examples), device)
        return
    # A GPU can finish an example's first draws sooner than one thread decodes the next.
    with ThreadPoolExecutor(_GROUPS_AHEAD if device.type == "cuda" else 1) as pool:
        ahead: deque[Future[_Group]] = deque()
        for start in range(0, len(examples), size):
            ahead.append(pool.submit(_read_group, read, examples[start : start + size]))
            if len(ahead) > _GROUPS_AHEAD:
                yield from _upload(ahead.popleft().result(), device)
        while ahead:
            yield from _upload(ahead.popleft().result(), device)


def _read_group(read: Read, examples: Sequence[int]) -> _Group:
    return {index: _read_one(read, index) for index in examples}


def _read_one(read: Read, index: int) -> Example | str:
    try:
        example = read(index)
    except InputError as error:
        return str(error)
    return example if np.isfinite(example.x).all() else "the input holds a NaN or an infinity"


def _upload(group: _Group, device: torch.device) -> Iterator[tuple[int, Input | str]]:
    arrays = [example.x for example in group.values() if not isinstance(example, str)]
    stacked = torch.from_numpy(np.array(arrays, dtype=np.float32))
    if device.type == "cuda":
        # Only a copy from pinned memory leaves the queued batches running.
        stacked = stacked.pin_memory()
    rows = iter(stacked.to(device, non_blocking=True))
    for index, example in group.items():
        if isinstance(example, str):
            yield index, example
        else:
            yield index, Input(next(rows).view(-1), example.label, example.digest)
