"""A transformer's last layers need not compute the tokens that its head never reads.

Those tokens are filled with NaN, in the trial and ever after. So a model that does read one gives
non-finite logits, and such a draw is decided again by the model as it was built.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from raycert.sampling.rewrites.layers import FoldedLinear
from raycert.sampling.rounding import CLOSE, gap

_TOKENS_IN_USE = 2  # the class token, and a distilled model's second one
_FEWEST_TOKENS = 8
_CUTS = (torch.ops.aten.select, torch.ops.aten.slice)


def skip_unused_tokens(folded: nn.Module, noisy: Tensor) -> None:
    """Let as many of the last linear layers skip tokens as leave the logits as they are."""
    rows = noisy[:2]
    expected, layers = _with_layers_of_tokens(folded, rows)
    for layer in reversed(layers):
        layer.tokens_in_use = _TOKENS_IN_USE
        if not _gives(folded, rows, expected):
            layer.tokens_in_use = None
            break
    if any(layer.tokens_in_use for layer in layers):
        with _WatchingNan() as watch:  # type: ignore[no-untyped-call]
            folded(rows.clone())
        if watch.has_lost_nan:
            for layer in layers:
                layer.tokens_in_use = None


def _with_layers_of_tokens(folded: nn.Module, rows: Tensor) -> tuple[Tensor, list[FoldedLinear]]:
    """The logits, and the linear layers that took a sequence, in the order of their calls."""
    called: list[FoldedLinear] = []

    def note(layer: Any, inputs: tuple[Tensor, ...]) -> None:
        if inputs[0].ndim == 3 and inputs[0].shape[1] >= _FEWEST_TOKENS:
            called.append(layer)

    linear = [part for part in folded.modules() if isinstance(part, FoldedLinear)]
    hooks = [layer.register_forward_pre_hook(note) for layer in linear]
    logits = folded(rows.clone())
    for hook in hooks:
        hook.remove()
    return logits.clone(), called


def _gives(folded: nn.Module, rows: Tensor, expected: Tensor) -> bool:
    try:
        return gap(folded(rows.clone()), expected) <= CLOSE / 100
    except Exception:  # a model may refuse NaN in any way that it likes
        return False


class _WatchingNan(TorchDispatchMode):
    """Notes any step, such as a comparison, that reads NaN and hides it in its result."""

    has_lost_nan = False

    def __torch_dispatch__(
        self, step: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        before = _holds_nan((args, kwargs))
        result = step(*args, **(kwargs or {}))
        if before and step.overloadpacket not in _CUTS and not _holds_nan(result):
            self.has_lost_nan = True
        return result


def _holds_nan(values: Any) -> bool:
    tensors = (leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor))
    return any(tensor.isnan().any() for tensor in tensors)
