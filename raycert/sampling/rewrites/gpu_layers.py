"""Folded convolutions that make fewer passes over a GPU's memory. Importing this needs Triton."""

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
    """cuDNN's convolution, then bias, sum and ReLU in one pass."""

    def _fused(self, x: Tensor, residual: Tensor | None) -> Tensor:
        y = _dense(self._convolve(x, None))
        if y.numel() > _MOST_VALUES:
            return self._finish(y.add_(self.bias[:, None, None]), residual)
        terms = self.bias, None if residual is None else _dense(residual)
        grid = (triton.cdiv(y.numel(), _FINISH_TILE),)
        kernels.finish[grid](y, *terms, y.numel(), self.channels, self.relu, _FINISH_TILE)
        return y


class TritonConv(CudnnConv):
    """The whole layer in one pass, for each shape on which that measures faster than cuDNN."""

    _fastest: ClassVar[dict[object, Tile | None]] = {}

    def _fused(self, x: Tensor, residual: Tensor | None) -> Tensor:
        if not self._suits_kernel(x):
            return super()._fused(x, residual)
        shapes = x.shape[1:], self.weight.shape, self.stride[0], self.padding[0]
        key = shapes, x.dtype, residual is None
        if key not in self._fastest:
            self._fastest[key] = min(
                (None, *self._tiles()),
                key=lambda tile: _milliseconds(partial(self._tiled, tile, x, residual)),
            )
        return self._tiled(self._fastest[key], x, residual)

    def _suits_kernel(self, x: Tensor) -> bool:
        return (
            x.element_size() == 2
            and self.groups == 1
            and self.dilation == [1, 1]
            and all(down == across for down, across in (self.kernel, self.stride, self.padding))
            and max(x.numel(), torch.Size(self.output_shape(x)).numel()) <= _MOST_VALUES
        )

    def _tiles(self) -> list[Tile]:
        channels = min(128, max(16, triton.next_power_of_2(self.channels)))
        terms = min(64, max(16, triton.next_power_of_2(self.weight.shape[1])))
        if channels <= 32:
            return [Tile(128, channels, terms, 4, 3), Tile(256, channels, terms, 4, 1)]
        return [Tile(128, channels, terms, 4, 3), Tile(64, channels, terms, 4, 3)]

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
            *(self.kernel[0], self.stride[0], self.padding[0], self.relu),
            *(tile.pixels, tile.channels, tile.terms),
            num_warps=tile.warps,
            num_stages=tile.stages,
        )
        return y


def _dense(x: Tensor) -> Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def _milliseconds(run: Callable[[], Tensor]) -> float:
    try:
        return float(do_bench_cudagraph(run, rep=1, return_mode="min"))
    except triton.OutOfResources:  # the tile needs more shared memory than this GPU has
        return float("inf")
