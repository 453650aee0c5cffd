"""Small models and data for the sampling tests."""

import numpy as np
import pytest
import torch
from torch import nn

from raycert.data import Example
from raycert.errors import InputError

on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def sign(x):
    """Logits for class 1 exactly when the first coordinate is positive."""
    return torch.stack([-x.flatten(1)[:, 0], x.flatten(1)[:, 0]], 1)


def reader(inputs, labels=None, unreadable=()):
    inputs = np.asarray(inputs, np.float32)

    def read(index):
        if index in unreadable:
            raise InputError(f"image {index} is corrupt")
        return Example(inputs[index], 0 if labels is None else int(labels[index]), f"d{index}")

    return read


def votes(sampled):
    return {t.piece: dict(zip(t.classes, t.counts, strict=True)) for t in sampled.tallies}


def randomized(model, seed=0):
    """The model in eval mode, with weights that keep the signal and norms that do something."""
    generator = torch.Generator().manual_seed(seed)
    for part in model.modules():
        if isinstance(part, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(part.weight, generator=generator)
            if part.bias is not None:
                nn.init.normal_(part.bias, std=0.1, generator=generator)
        if isinstance(part, nn.BatchNorm2d):
            for tensor in (part.weight, part.running_var):
                if tensor is not None:
                    nn.init.uniform_(tensor, 0.5, 1.5, generator=generator)
            for tensor in (part.bias, part.running_mean):
                if tensor is not None:
                    nn.init.normal_(tensor, std=0.2, generator=generator)
    return model.eval().requires_grad_(False)


class Residual(nn.Module):
    """Takes (3, 8, 8) inputs."""

    def __init__(self, width=16):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, width, 3, padding=1), nn.BatchNorm2d(width))
        self.relu = nn.ReLU(inplace=True)
        self.first = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(width)
        self.head = nn.Linear(width * 64, 5)

    def forward(self, x):
        x = self.relu(self.stem(x))
        y = self.norm(self.second(self.first(x).relu()))
        y += x
        return self.head(self.relu(y).flatten(1))
