"""Copying a module."""

from copy import deepcopy

from torch import Tensor, nn


def copy_of(module: nn.Module) -> nn.Module:
    # Weight norm leaves computed tensors among a module's attributes, which deepcopy refuses.
    computed = {
        id(value): value.detach().clone()
        for part in module.modules()
        for value in vars(part).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    return deepcopy(module, computed)
