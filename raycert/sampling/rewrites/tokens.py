"""A vision transformer's last layers need not compute the tokens that its head never reads.

Those tokens are filled with NaN, so a trial shows whether they reach the logits. Other code could
hide a NaN in a branch that the trial did not take, so only known models, which have none, skip.
"""

from typing import Any

from torch import Tensor, nn

from raycert.sampling.models.classifier import Classifier
from raycert.sampling.rewrites.layers import FoldedLinear
from raycert.sampling.rewrites.tracing import is_altered
from raycert.sampling.rounding import CLOSE, gap

_TOKENS_IN_USE = 2  # the class token, and a distilled model's second one
_LIBRARIES = ("torch.nn.", "timm.", "transformers.")
_KNOWN = {
    "VisionTransformer",
    "VisionTransformerDistilled",
    "ViTForImageClassification",
    "DeiTForImageClassification",
    "DeiTForImageClassificationWithTeacher",
}


def is_known_transformer(module: nn.Module) -> bool:
    """Whether its network is one of a few, with no part and no hook of the user's own."""
    network = module.network if type(module) is Classifier else module
    return type(network).__name__ in _KNOWN and all(
        type(part).__module__.startswith(_LIBRARIES) and not is_altered(part)
        for part in network.modules()
    )


def skip_unused_tokens(folded: nn.Module, noisy: Tensor) -> None:
    """Let as many of the last linear layers skip tokens as leave the logits as they are."""
    rows = noisy[:2]
    expected, layers = _with_layers_of_tokens(folded, rows)
    for layer in reversed(layers):
        layer.tokens_in_use = _TOKENS_IN_USE
        is_harmless = gap(folded(rows.clone()), expected) <= CLOSE / 100
        if not is_harmless:
            layer.tokens_in_use = None
            break


def _with_layers_of_tokens(folded: nn.Module, rows: Tensor) -> tuple[Tensor, list[FoldedLinear]]:
    """The logits, and the linear layers that took a sequence, in the order of their calls."""
    called: list[FoldedLinear] = []

    def note(layer: Any, inputs: tuple[Tensor, ...]) -> None:
        if inputs[0].ndim == 3 and inputs[0].shape[1] > _TOKENS_IN_USE:
            called.append(layer)

    linear = [part for part in folded.modules() if isinstance(part, FoldedLinear)]
    hooks = [layer.register_forward_pre_hook(note) for layer in linear]
    logits = folded(rows.clone())
    for hook in hooks:
        hook.remove()
    return logits, called
