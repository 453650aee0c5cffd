"""Folded layers that run in our compiled kernels. What those do not cover is left to torch.

The kernels trust the sizes that they are given, so each layer first makes sure of them.
"""

import os
from functools import cached_property
from typing import Any

import psutil
import torch
from torch import Tensor, nn
from torch.nn import functional

from raycert.sampling.rewrites import compiled
from raycert.sampling.rewrites.compiled import FAR, NEAR, PANEL
from raycert.sampling.rewrites.layers import Activation, FoldedLinear, OneDnnConv

_MOST_WINOGRAD_PAIRS = 512 * 512  # of channels, since its weights take four times the memory
_OUTLIER = 16  # times the largest value of the inputs that a rewrite is checked on


class NativeConv(OneDnnConv):
    def _fused(self, x: Tensor, residual: Tensor | None) -> Tensor:
        shape = self.output_shape(x)
        fits = x.shape[1] == self.weight.shape[1] and min(shape) > 0
        if not (fits and self._suits_kernels and _are_plain(x, residual)):
            return super()._fused(x, residual)
        down, across = self.padding
        if (down or across) and not self.suits_winograd:
            x = functional.pad(x, (across, across, down, down))
        x = x.contiguous(memory_format=torch.channels_last)
        if residual is not None:
            residual = residual.contiguous(memory_format=torch.channels_last)
        if residual is not None and self.owns_residual:
            y = residual
        else:
            layout = torch.channels_last
            y = torch.empty(shape, dtype=x.dtype, device=x.device, memory_format=layout)

        images, inputs, *sides = x.shape
        compiled.run(
            "winograd" if self.suits_winograd else "direct",
            (x, self._panels, self.bias.contiguous(), residual, y),
            (images, *sides, inputs, *shape[2:], self.channels, *self.kernel, self.stride[0], down),
            "relu" if self.relu else None,
        )
        return y

    @cached_property
    def _suits_kernels(self) -> bool:
        return (
            _suit_panels(self.weight, self.bias)
            and self.groups == 1
            and self.dilation == [1, 1]
            and self.stride[0] == self.stride[1]
            and min(self.padding) >= 0
        )

    @cached_property
    def suits_winograd(self) -> bool:
        inputs = self.weight.shape[1]
        return (
            self.kernel == [3, 3]
            and self.stride == [1, 1]
            and self.padding[0] == self.padding[1]
            and inputs % PANEL == 0
            and inputs * self.channels <= _MOST_WINOGRAD_PAIRS
        )

    @cached_property
    def _panels(self) -> Tensor:
        return compiled.in_panels(_at_points(self.weight) if self.suits_winograd else self.weight)


class NativeLinear(FoldedLinear):
    def _fused(self, x: Tensor, residual: Tensor | None, activation: Activation | None) -> Tensor:
        outputs, inputs = self.weight.shape
        fits = x.shape[-1:] == (inputs,) and x.numel() > 0
        if not (fits and _suit_panels(self.weight, self.bias) and _are_plain(x, residual)):
            return super()._fused(x, residual, activation)
        if residual is not None:
            residual = residual.contiguous()
        y = x.new_empty(self.output_shape(x))
        # Each row is an image of one pixel.
        compiled.run(
            "direct",
            (x.contiguous(), self._panels, self.bias.contiguous(), residual, y),
            (x.numel() // inputs, 1, 1, inputs, 1, 1, outputs, 1, 1, 1, 0),
            activation,
        )
        return y

    @cached_property
    def _panels(self) -> Tensor:
        return compiled.in_panels(self.weight[:, :, None, None])


def attention(*tensors: Any, **options: Any) -> Tensor:
    """Takes the place of torch's `scaled_dot_product_attention`."""
    scale = options.get("scale")
    others = (option for name, option in options.items() if name != "scale")
    is_unmasked = all(isinstance(option, float | int | None) and not option for option in others)
    if not (len(tensors) == 3 and is_unmasked and _suit_attention(*tensors)):
        return functional.scaled_dot_product_attention(*tensors, **options)
    query, key, value = tensors
    images, heads, queries, width = query.shape
    # In this order the heads can be joined without a copy.
    y: Tensor = query.new_empty(images, queries, heads, width).transpose(1, 2)
    compiled.attend(query, key, value, y, width**-0.5 if scale is None else float(scale))
    return y


def _suit_attention(query: Tensor, key: Tensor, value: Tensor) -> bool:
    tensors = query, key, value
    return (
        all(each is not None and _are_plain(each) for each in tensors)
        and all(each.ndim == 4 and each.numel() > 0 and each.stride(3) == 1 for each in tensors)
        and key.shape == value.shape
        and (query.shape[:2], query.shape[3]) == (key.shape[:2], key.shape[3])
        and query.shape[3] % PANEL == 0
    )


class _WithoutOutliers(nn.Module):
    """Watches the input, and what the first convolution reads, since code may divide by it."""

    def __init__(self, folded: nn.Module, as_built: nn.Module, noisy: Tensor) -> None:
        super().__init__()
        self.folded, self.as_built = folded, as_built
        self._input_limit = _OUTLIER * _largest(noisy)
        self._first_conv: nn.Module | None = None
        self._largest_read = 0.0  # by that layer, in the present call
        convs = [part for part in folded.modules() if isinstance(part, NativeConv)]
        hooks = {conv: conv.register_forward_pre_hook(self._note) for conv in convs}
        folded(noisy.clone())
        self._read_limit = _OUTLIER * self._largest_read
        for conv, hook in hooks.items():
            if conv is not self._first_conv:
                hook.remove()

    def forward(self, x: Tensor) -> Tensor:
        has_outlier = _largest(x) > self._input_limit
        if not has_outlier:
            self._largest_read = 0.0
            logits: Tensor = self.folded(x.clone())  # some models overwrite their input
            has_outlier = self._largest_read > self._read_limit
        if has_outlier:
            logits = self.as_built(x)
        return logits

    def _note(self, conv: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        if self._first_conv is None:
            self._first_conv = conv
        if conv is self._first_conv:
            self._largest_read = max(self._largest_read, _largest(inputs[0]))


def _largest(x: Tensor) -> float:
    return max(float(x.amax()), -float(x.amin()))


def guarded_against_outliers(folded: nn.Module, as_built: nn.Module, noisy: Tensor) -> nn.Module:
    """Winograd's method spreads a huge value's rounding error to outputs that never read it."""
    if not any(isinstance(part, NativeConv) and part.suits_winograd for part in folded.modules()):
        return folded
    return _WithoutOutliers(folded, as_built, noisy)


def refuse_if_too_large(module: nn.Module) -> None:
    """The weights are copied in the kernels' order, perhaps by a worker on every core."""
    copies = {nn.Linear: 1, nn.Conv2d: 5}
    needed = sum(
        copies.get(type(part), 0) * weight.nbytes
        for part in module.modules()
        for weight in part.parameters(recurse=False)
    )
    share = psutil.virtual_memory().total * torch.get_num_threads() / (os.cpu_count() or 1)
    if needed > share / 2:
        raise RuntimeError(f"it would take {needed / 2**30:.1f} GiB: raise 'cpus_per_worker'")


def _are_plain(*tensors: Tensor | None) -> bool:
    """Whether each is float32 values in the host's memory, and nothing more."""
    return all(
        type(tensor) is Tensor
        and tensor.dtype == torch.float32
        and tensor.layout == torch.strided
        and tensor.is_cpu
        and not tensor.is_neg()
        for tensor in tensors
        if tensor is not None
    )


def _suit_panels(weight: Tensor, bias: Tensor) -> bool:
    is_whole = weight.numel() > 0 and len(weight) % PANEL == 0 and bias.shape == weight.shape[:1]
    return is_whole and _are_plain(weight, bias)


def _at_points(weight: Tensor) -> Tensor:
    """3 x 3 weights as polynomials, at Winograd's 6 x 6 points, with Lagrange's denominators."""
    points = weight.new_tensor([0, NEAR, -NEAR, FAR, -FAR], dtype=torch.float64)
    denominators = (points[:, None] - points).fill_diagonal_(1).prod(1, keepdim=True)
    finite = points[:, None] ** points.new_tensor([0, 1, 2]) / denominators
    values = torch.cat([finite, finite.new_tensor([[0, 0, 1]])])  # the last is at infinity
    both_ways = weight.flatten(2).double() @ torch.kron(values, values).T
    return torch.unflatten(both_ways.float(), 2, (6, 6))
