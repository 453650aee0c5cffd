"""Find a model whose result depends on whether a reshape gives a view or a copy.

That turns on the order in memory, which folded layers change. A write on one side of the reshape
would then reach the other side in only one of the two models, and a check of the logits misses a
write that seldom acts, such as a clamp.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

_RESHAPES = {"view", "view_as", "reshape", "reshape_as", "flatten", "ravel", "contiguous"}
# Given a `memory_format`, these copy only a tensor that is in another order.
_CONVERSIONS = {"to", "type", "cpu", "cuda", "float", "double", "half", "bfloat16"}
_READ_NO_VALUES = {"size", "dim", "numel", "__len__", "__get__"}  # the last gives `shape`


def refuse_writes_across_reshapes(module: nn.Module, noisy: Tensor) -> None:
    """It watches a pass, so it also sees the code that cannot be traced."""
    rows, watcher = noisy[:2].clone(), _Watcher()
    with watcher:
        module(rows).clone()  # the logits are read too
    if watcher.has_read_in_doubt:
        raise LookupError("it overwrites a tensor that it also reads through a reshaped view")


@dataclass(eq=False)
class _Side:
    """Tensors that are views of each other in any order in memory."""

    joined: list["_Side"] = field(default_factory=list)  # by reshapes; they all hold this one list
    is_in_doubt: bool = False  # whether one of the others has been written to

    def __post_init__(self) -> None:
        self.joined.append(self)


class _Watcher(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.has_read_in_doubt = False
        self._sides = WeakIdKeyDictionary()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "").partition(".")[0]  # as in `clamp_.default`
        options = kwargs or {}
        result = function(*args, **options)
        inputs = list(_tensors_in([args, *options.values()]))
        if not inputs:
            return result
        if name not in _READ_NO_VALUES:
            self.has_read_in_doubt |= any(self._side_of(each).is_in_doubt for each in inputs)
        first = next(_tensors_in(options.get("input")), inputs[0])
        is_in_place = name.endswith("_") and result is first
        if is_in_place or name == "__setitem__" or options.get("inplace"):
            self._note_write(first)
        writes_to_list = name.startswith("_foreach_") and name.endswith("_")
        for written in _tensors_in(args[:1] if writes_to_list else options.get("out")):
            self._note_write(written)
        if name in _RESHAPES or (name in _CONVERSIONS and "memory_format" in options):
            if result is first:
                result = first.view(first.shape)  # in another order it would be another tensor
            self._sides[result] = _Side(self._side_of(first).joined)
        else:
            for output in _tensors_in(result):
                if _share_memory(first, output):
                    self._sides[output] = self._side_of(first)
        return result

    def _note_write(self, tensor: Tensor) -> None:
        written = self._side_of(tensor)
        for side in written.joined:
            side.is_in_doubt |= side is not written

    def _side_of(self, tensor: Tensor) -> _Side:
        side: _Side = self._sides.setdefault(tensor, _Side())
        return side


def _tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _tensors_in(part)


def _share_memory(one: Tensor, other: Tensor) -> bool:
    are_dense = one.layout == other.layout == torch.strided
    return are_dense and one.untyped_storage().data_ptr() == other.untyped_storage().data_ptr()
