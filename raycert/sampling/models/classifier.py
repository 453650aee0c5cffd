"""The base classifier: everything between a noisy input and its logits."""

import hashlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from raycert.errors import InputError
from raycert.sampling.models.outputs import Outputs, tensor_in
from raycert.sampling.models.request import Classes
from raycert.sweep.model import NORMALIZERS, Normalize
from raycert.work import FromHub

_ATTRIBUTES_OF_EVERY_MODULE = vars(nn.Module()).keys()


class Normalizer(nn.Module):
    """Subtracts a mean and divides by a deviation: one for all, or one a channel or feature."""

    mean: Tensor
    std: Tensor

    def __init__(self, values: Normalize, shape: tuple[int, ...]) -> None:
        super().__init__()
        for name, numbers in (("mean", values.mean), ("std", values.std)):
            # Broadcasting would quietly turn one channel into three.
            if len(numbers) not in (1, shape[0]):
                raise InputError(
                    f"'normalize' has {len(numbers)} values for its {name}, but inputs of shape "
                    f"{shape} need one, or one for each of their {shape[0]} "
                    f"{'channels' if len(shape) > 1 else 'features'}: correct it"
                )
            column = torch.tensor(numbers, dtype=torch.float32).view(-1, *[1] * (len(shape) - 1))
            self.register_buffer(name, column)

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


class Classifier(nn.Module):
    """Clamp, denoise, resize, normalise, classify, read the outputs. Only the network is a must."""

    def __init__(
        self,
        network: nn.Module,
        shape: tuple[int, ...],
        normalize: Normalize | None = None,
        denoiser: nn.Module | None = None,
        clamp: tuple[float, float] | None = None,
        resize: int | None = None,
        outputs: Outputs | None = None,
    ) -> None:
        super().__init__()
        self.clamp = clamp
        self.denoiser = denoiser
        self.sides = None if resized(shape, resize) == shape else resized(shape, resize)[1:]
        self.shrinks = resize is not None and resize < min(shape[1:])
        self.normalizer = None
        if normalize and normalize != NORMALIZERS["none"]:
            self.normalizer = Normalizer(normalize, shape)
        self.network = network
        self.outputs = outputs
        # What loading found out, for the driver and the preflight.
        self.from_hub = FromHub()
        self.classes: Classes | None = None
        self.doubts: tuple[str, ...] = ()

    def forward(self, x: Tensor) -> Tensor:
        output = self.network_output(x)
        return tensor_in(output) if self.outputs is None else self.outputs(output)

    def extra_repr(self) -> str:
        return f"sides={self.sides}"  # tuning tells architectures apart by how they print

    def network_output(self, x: Tensor) -> Any:
        if self.clamp is not None:
            x = x.clamp(*self.clamp)
        if self.denoiser is not None:
            x = tensor_in(self.denoiser(x))
        if self.sides is not None:
            x = functional.interpolate(x, self.sides, mode="bilinear", antialias=self.shrinks)
        if self.normalizer is not None:
            x = self.normalizer(x)
        return self.network(x)


def outputs_of(module: nn.Module) -> Outputs | None:
    """A sweep's model has them, and one in memory does not."""
    return module.outputs if isinstance(module, Classifier) else None


def resized(shape: tuple[int, ...], side: int | None) -> tuple[int, ...]:
    """The shape of an image whose shorter side has been made `side`."""
    if side is None:
        return shape
    if len(shape) != 3:
        raise InputError(
            f"the model's 'resize' is for images, but the examples have shape {shape}: remove it"
        )
    channels, *sides = shape
    return (channels, *(length * side // min(sides) for length in sides))


def state_digest(module: nn.Module) -> str:
    """A SHA-256 of every tensor that the module holds, whatever its device and memory format."""
    state = hashlib.sha256()
    for name, tensor in sorted(_tensors(module).items()):
        plain = tensor.detach().cpu()
        plain = plain.dequantize() if plain.is_quantized else plain.to_dense()
        state.update(f"{name} {tensor.dtype} {tuple(tensor.shape)}\n".encode())
        flat = torch.empty(plain.numel(), dtype=plain.dtype).copy_(plain.reshape(-1))
        state.update(flat.view(torch.uint8).numpy().data)
    return state.hexdigest()


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    held: dict[str, Any] = dict(module.named_buffers())
    held |= module.state_dict()  # quantised layers show their weights only here
    for prefix, part in module.named_modules():
        # A tensor kept as a plain attribute is in no state dict, and still changes the votes.
        for name, value in vars(part).items():
            if name not in _ATTRIBUTES_OF_EVERY_MODULE:
                held[f"{prefix}:{name}"] = value
        if isinstance(part, torch.jit.ScriptModule) and part._c._has_method("forward"):
            # Freezing a TorchScript module turns its weights into constants of its code.
            held[f"{prefix}:frozen"] = part.code_with_constants[1].const_mapping
    return dict(_leaves("", held))


def _leaves(name: str, value: Any, depth: int = 4) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield name, value
    elif isinstance(value, np.ndarray) and value.dtype.kind in "buif":
        yield name, torch.from_numpy(value.astype(np.float64, order="C"))
    elif isinstance(value, nn.Module):  # such as an ensemble's members in a plain list
        for key, tensor in value.state_dict().items():
            if isinstance(tensor, Tensor):
                yield f"{name}/{key}", tensor
    elif depth and isinstance(value, dict | list | tuple):
        for at, key in enumerate(value):
            item = value[key] if isinstance(value, dict) else key
            # Only text names an item: other objects may print their address, which varies.
            yield from _leaves(f"{name}/{key if isinstance(key, str) else at}", item, depth - 1)
