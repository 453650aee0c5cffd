"""The rewrites that each kind of device can try, and how much work it takes to repay each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from raycert.sampling.rewrites import native
from raycert.sampling.rewrites.folding import Layers, fold
from raycert.sampling.rewrites.graph import Graph
from raycert.sampling.rewrites.layers import FoldedConv, FoldedLinear, OneDnnConv
from raycert.sampling.rewrites.tokens import is_known_transformer, skip_unused_tokens
from raycert.sweep.model import Arithmetic
from raycert.sweep.sweep import Tuning

Forward = Callable[[Tensor], Tensor]


def _guarded(forward: Forward, batch: Tensor) -> Forward:
    # Some models overwrite their input.
    return lambda rows: forward(rows.clone())


@dataclass(frozen=True)
class Rewrite:
    name: str
    worth_after: float  # seconds of sampling ahead
    # From the module, which it leaves as it is, and a few noisy inputs. It may raise.
    build: Callable[[nn.Module, torch.dtype, Tensor], Forward]
    bind: Callable[[Forward, Tensor], Forward] = _guarded  # to batches up to the size of this one
    any_batch_size: bool = True  # whether trying another size is cheap
    arithmetic: Arithmetic = "folded"
    is_proven: bool = True  # whether it has passed its tests on its kind of device


class NothingToFold(Exception):
    """The rewrite does not apply to this model, which is no failure."""


def _with_layers(module: nn.Module, layers: Layers, dtype: torch.dtype) -> nn.Module:
    kinds = {type(part) for part in module.modules()}
    if kinds.isdisjoint(layers.replaced):
        raise NothingToFold
    folded = fold(module, layers, dtype)
    if any(isinstance(part, FoldedConv | FoldedLinear) for part in folded.modules()):
        return folded
    if nn.BatchNorm2d not in kinds:
        raise NothingToFold
    raise LookupError("torch.fx cannot trace its convolutions")


def _unchanged(module: nn.Module, dtype: torch.dtype, noisy: Tensor) -> Forward:
    return module


def _folded(module: nn.Module, dtype: torch.dtype, noisy: Tensor) -> Forward:
    return _with_layers(module, Layers(FoldedConv), dtype)


def _onednn(module: nn.Module, dtype: torch.dtype, noisy: Tensor) -> Forward:
    return _with_layers(module, Layers(OneDnnConv), dtype)


def _native(module: nn.Module, dtype: torch.dtype, noisy: Tensor) -> Forward:
    native.refuse_if_too_large(module)
    layers = Layers(native.NativeConv, native.NativeLinear, native.attention)
    folded = _with_layers(module, layers, dtype)
    if is_known_transformer(module):
        skip_unused_tokens(folded, noisy)
    return native.guarded_against_outliers(folded, module, noisy)


def _cudnn(module: nn.Module, dtype: torch.dtype, noisy: Tensor) -> Forward:
    from raycert.sampling.rewrites.gpu_layers import CudnnConv

    return _with_layers(module, Layers(CudnnConv), dtype)


def _triton(module: nn.Module, dtype: torch.dtype, noisy: Tensor) -> Forward:
    from raycert.sampling.rewrites.gpu_layers import TritonConv

    return _with_layers(module, Layers(TritonConv), dtype)


def _compiled(module: nn.Module, dtype: torch.dtype, noisy: Tensor) -> Forward:
    return torch.compile(fold(module, Layers(FoldedConv), dtype), dynamic=False)


def _compiled_as_built(module: nn.Module, dtype: torch.dtype, noisy: Tensor) -> Forward:
    return torch.compile(module, dynamic=False)


AS_BUILT = Rewrite("as built", 5, _unchanged, arithmetic="as_built")
NATIVE = Rewrite("folded, in compiled kernels", 10, _native)
_ONEDNN = Rewrite("folded batch norm, fused by oneDNN", 1.5, _onednn)
_FOLDED = Rewrite("folded batch norm", 30, _folded)
_COMPILED_AS_BUILT = Rewrite(
    "as built, compiled, CUDA graph", 1200, _compiled_as_built, Graph, False, "as_built", False
)

# The likeliest gain comes first, as each gain shortens the work that must repay the next try.
REWRITES = {
    "cpu": (NATIVE, _ONEDNN, AS_BUILT, _FOLDED),
    "cuda": (
        Rewrite("folded batch norm, cuDNN, CUDA graph", 15, _cudnn, Graph, is_proven=False),
        Rewrite("folded batch norm, Triton, CUDA graph", 60, _triton, Graph, is_proven=False),
        Rewrite("CUDA graph", 5, _unchanged, Graph, arithmetic="as_built"),
        Rewrite("folded batch norm, CUDA graph", 30, _folded, Graph),
        AS_BUILT,
        Rewrite("torch.compile, CUDA graph", 1200, _compiled, Graph, False, is_proven=False),
    ),
}
# A cell whose arithmetic is "folded" draws its first vote with the first of these that runs.
FIRST_FOLDED = {"cpu": (_ONEDNN, _FOLDED), "cuda": (_FOLDED,)}


def in_same_arithmetic(first: Rewrite, device: torch.device) -> list[Rewrite]:
    """Under a reduced precision: the rewrites that may take the place of `first`."""
    if device.type != "cuda":
        return [first]  # one engine for all of a CPU's votes, so that they can be repeated exactly
    every = (*REWRITES["cuda"], _COMPILED_AS_BUILT)
    return [rewrite for rewrite in every if rewrite.arithmetic == first.arithmetic]


def allowed(rewrites: Iterable[Rewrite], tuning: Tuning) -> list[Rewrite]:
    if tuning == "off":
        return [rewrite for rewrite in rewrites if rewrite is AS_BUILT]
    return [rewrite for rewrite in rewrites if rewrite.is_proven or tuning == "all"]
