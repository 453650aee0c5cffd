"""A layer together with the batch norm, residual sum and activation that follow it."""

from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_weights

Activation = Literal["relu", "gelu"]


class FoldedConv(nn.Module):
    """Computes `relu(norm(conv(x)) + residual)` in channels-last order, from torch's plain steps.

    Subclasses do the same in fewer passes over memory. None may turn a NaN into a number.
    """

    weight: Tensor
    bias: Tensor

    def __init__(
        self, conv: nn.Conv2d, norm: nn.BatchNorm2d | None, relu: bool, dtype: torch.dtype
    ) -> None:
        super().__init__()
        weight: Tensor = conv.weight
        bias: Tensor = weight.new_zeros(len(weight)) if conv.bias is None else conv.bias
        if norm is not None:
            assert norm.running_mean is not None
            assert norm.running_var is not None
            weight, bias = fuse_conv_bn_weights(
                weight, bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
            )
        self.register_buffer("weight", weight.data.to(dtype, memory_format=torch.channels_last))
        self.register_buffer("bias", bias.data.to(dtype))
        self.stride, self.padding = list(conv.stride), [int(side) for side in conv.padding]
        self.dilation, self.groups = list(conv.dilation), conv.groups
        self.channels, _, *self.kernel = weight.shape
        self.relu = relu
        self.owns_residual = False  # nothing reads the residual afterwards: it may be overwritten

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        x = x.to(self.bias.dtype, memory_format=torch.channels_last)
        if residual is None or _adds_elementwise(residual, x, self.output_shape(x)):
            return self._fused(x, residual)
        return self._finish(self._convolve(x, self.bias), residual)

    def output_shape(self, x: Tensor) -> tuple[int, ...]:
        sides = (
            (side + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1
            for side, padding, dilation, kernel, stride in zip(
                x.shape[2:], self.padding, self.dilation, self.kernel, self.stride, strict=True
            )
        )
        return (x.shape[0], self.channels, *sides)

    def _fused(self, x: Tensor, residual: Tensor | None) -> Tensor:
        return self._finish(self._convolve(x, self.bias), residual)

    def _convolve(self, x: Tensor, bias: Tensor | None) -> Tensor:
        return functional.conv2d(
            x, self.weight, bias, self.stride, self.padding, self.dilation, self.groups
        )

    def _finish(self, y: Tensor, residual: Tensor | None) -> Tensor:
        if residual is not None:
            y = y + residual
        return y.relu_() if self.relu else y


class OneDnnConv(FoldedConv):
    """On the CPU: weights laid out once as oneDNN wants them, and the sum inside its kernel."""

    _packed: Tensor | None = None

    def _fused(self, x: Tensor, residual: Tensor | None) -> Tensor:
        ops = torch.ops.mkldnn
        geometry = self.padding, self.stride, self.dilation, self.groups
        if self._packed is None:
            self._packed = ops._reorder_convolution_weight(self.weight, *geometry, x.shape)
        conv = self._packed, self.bias, *geometry
        if residual is None:
            y = ops._convolution_pointwise.default(x, *conv, "none", [], "")
        elif self.owns_residual:
            y = ops._convolution_pointwise_.binary(residual, x, *conv, "add", 1.0, None, [], None)
        else:
            y = ops._convolution_pointwise.binary(x, residual, *conv, "add", 1.0, None, [], None)
        # oneDNN's own ReLU turns NaN into zero.
        return self._finish(y, None)


class FoldedLinear(nn.Module):
    """Computes `activation(linear(x) + residual)`, from torch's plain steps."""

    weight: Tensor
    bias: Tensor

    def __init__(self, linear: nn.Linear, activation: Activation | None) -> None:
        super().__init__()
        weight = linear.weight.data
        self.register_buffer("weight", weight)
        no_bias = linear.bias is None
        self.register_buffer("bias", weight.new_zeros(len(weight)) if no_bias else linear.bias.data)
        self.activation = activation
        self.tokens_in_use: int | None = None  # see `tokens.py`

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        if residual is not None and not _adds_elementwise(residual, x, self.output_shape(x)):
            return self._finish(self._fused(x, None, None), residual, self.activation)
        if self.tokens_in_use is None or x.ndim != 3:
            return self._fused(x, residual, self.activation)
        used = slice(None), slice(self.tokens_in_use)
        y = self._fused(x[used], None if residual is None else residual[used], self.activation)
        return functional.pad(y, (0, 0, 0, x.shape[1] - y.shape[1]), value=torch.nan)

    def output_shape(self, x: Tensor) -> tuple[int, ...]:
        return (*x.shape[:-1], len(self.weight))

    def _fused(self, x: Tensor, residual: Tensor | None, activation: Activation | None) -> Tensor:
        return self._finish(functional.linear(x, self.weight, self.bias), residual, activation)

    @staticmethod
    def _finish(y: Tensor, residual: Tensor | None, activation: Activation | None) -> Tensor:
        if residual is not None:
            y = y + residual
        return y if activation is None else getattr(functional, activation)(y)


def _adds_elementwise(residual: object, x: Tensor, shape: tuple[int, ...]) -> bool:
    return isinstance(residual, Tensor) and residual.dtype == x.dtype and residual.shape == shape
