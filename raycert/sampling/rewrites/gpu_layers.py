"""Folded convolutions that make fewer passes over a GPU's memory. Importing this needs Triton."""

import math
from collections.abc import Callable
from functools import partial
from typing import ClassVar, NamedTuple

import torch
import triton
from torch import Tensor
from triton.testing import do_bench_cudagraph

from raycert.sampling.rewrites import kernels
from raycert.sampling.rewrites.layers import FoldedConv

_MOST_VALUES = 2**30  # the kernels count in 32 bits
_FINISH_TILE = 2048


class Tile(NamedTuple):
    """The share of a convolution that one group of threads computes at a time."""

    pixels: int
    channels: int
    terms: int
    warps: int
    stages: int


class CudnnConv(FoldedConv):
    """The whole layer in cuDNN, or else its convolution and then one pass for all the rest."""

    _keeps_nan: ClassVar[dict[object, bool]] = {}

    def _fused(self, x: Tensor, residual: Tensor | None) -> Tensor:
        if residual is not None:
            residual = _dense(residual)
        if self.relu and self.groups == 1 and self._can_trust_cudnn(x, residual):
            return self._in_cudnn(x, self.bias, residual)
        y = _dense(self._convolve(x, None))
        if y.numel() > _MOST_VALUES:
            return self._finish(y.add_(self.bias[:, None, None]), residual)
        kernels.finish[(triton.cdiv(y.numel(), _FINISH_TILE),)](
            y, self.bias, residual, y.numel(), self.channels, self.relu, _FINISH_TILE
        )
        return y

    def _in_cudnn(self, x: Tensor, bias: Tensor, residual: Tensor | None) -> Tensor:
        rest = bias, self.stride, self.padding, self.dilation, self.groups
        if residual is None:
            return torch.cudnn_convolution_relu(x, self.weight, *rest)
        return torch.cudnn_convolution_add_relu(x, self.weight, residual, 1, *rest)

    def _can_trust_cudnn(self, x: Tensor, residual: Tensor | None) -> bool:
        # cuDNN picks a kernel for each shape, and torch does not say whether its ReLU keeps NaN.
        key = len(x), self._kind(x, residual)
        if key not in self._keeps_nan:
            try:
                spoilt = self._in_cudnn(x, torch.full_like(self.bias, math.nan), residual)
                self._keeps_nan[key] = bool(spoilt.isnan().all())
            except RuntimeError:  # it has no kernel for this shape and type, or no room for one
                self._keeps_nan[key] = False
        return self._keeps_nan[key]

    def _kind(self, x: Tensor, residual: Tensor | None) -> object:
        """Equal for layers that run the same kernels."""
        geometry = (*x.shape[1:], *self.weight.shape, *self.stride, *self.padding, *self.dilation)
        return geometry, x.device, x.dtype, _uses_tf32(x), residual is None, self.relu


class TritonConv(CudnnConv):
    """The whole layer in a kernel of our own, for each shape on which that measures faster.

    cuDNN is slow on the few channels of a CIFAR network, and hard to beat on many.
    """

    _fastest: ClassVar[dict[object, Tile | None]] = {}

    def _fused(self, x: Tensor, residual: Tensor | None) -> Tensor:
        if not self._suits_kernel(x):
            return super()._fused(x, residual)
        kind = self._kind(x, residual)
        if kind not in self._fastest:
            self._fastest[kind] = min(
                (None, *self._tiles()),
                key=lambda tile: _milliseconds(partial(self._tiled, tile, x, residual)),
            )
        return self._tiled(self._fastest[kind], x, residual)

    def _suits_kernel(self, x: Tensor) -> bool:
        return (
            x.shape[1] <= 64
            and self.kernel in ([1, 1], [3, 3])
            and self.groups == 1
            and self.dilation == [1, 1]
            and all(down == across for down, across in (self.stride, self.padding))
            and max(x.numel(), math.prod(self.output_shape(x))) <= _MOST_VALUES
        )

    def _tiles(self) -> list[Tile]:
        channels = min(128, max(16, triton.next_power_of_2(self.channels)))
        inputs = self.weight.shape[1]
        terms = 32 if inputs < 16 else triton.next_power_of_2(inputs)
        if self.weight.dtype == torch.float32:
            terms = min(terms, 32 if _uses_tf32(self.weight) else 16)
        return [
            Tile(128 if channels <= 32 else 64, channels, terms, 4, 3),
            Tile(256, min(channels, 64), terms, 8, 2),
        ]

    def _tiled(self, tile: Tile | None, x: Tensor, residual: Tensor | None) -> Tensor:
        if tile is None:
            return super()._fused(x, residual)
        y = torch.empty(
            self.output_shape(x), dtype=x.dtype, device=x.device, memory_format=torch.channels_last
        )
        pixels = y.numel() // self.channels
        grid = (triton.cdiv(pixels, tile.pixels) * triton.cdiv(self.channels, tile.channels),)
        kernels.convolve[grid](
            *(_dense(x), self.weight, self.bias, None if residual is None else _dense(residual), y),
            *(pixels, *x.shape[1:], *y.shape[1:]),
            *(self.kernel[0], self.stride[0], self.padding[0], self.relu, _uses_tf32(x)),
            *(tile.pixels, tile.channels, tile.terms),
            num_warps=tile.warps,
            num_stages=tile.stages,
        )
        return y


def _dense(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def _uses_tf32(x: Tensor) -> bool:
    convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
    return x.dtype == torch.float32 and convolutions.fp32_precision == "tf32"


def _milliseconds(run: Callable[[], Tensor]) -> float:
    try:
        return float(do_bench_cudagraph(run, rep=1, return_mode="min"))
    except triton.OutOfResources:  # the tile needs more shared memory than this GPU has
        return math.inf
