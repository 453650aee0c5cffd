"""A sweep that trains in a few steps."""

import json

import numpy as np

from raycert.sweep.reader import read_sweep
from raycert.training import checkpoints

CODE = """
import pathlib, random, numpy, torch
from torch import nn

def linear():
    return nn.Linear(2, 2)

def deep():
    return nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 2))

def plain(model, batch):
    return nn.functional.cross_entropy(model(batch.draw_noise()(batch.x)), batch.y)

def pulled(model, batch, to):
    return (model.network.bias - to).square().sum()

def wild(model, batch):
    '''Draws from every global generator, and is interrupted while a file says so.'''
    stop = pathlib.Path(__file__).with_name("stop")
    if stop.exists() and batch.progress > float(stop.read_text()):
        raise KeyboardInterrupt
    return plain(model, batch) * (1 + random.random() + numpy.random.rand() + torch.rand(()))

def detached(model, batch):
    return plain(model, batch).item()

def broken(model, batch):
    return batch.labels
"""


def save_points(file, count, seed):
    x = np.random.default_rng(seed).random((count, 2), np.float32)
    np.savez(file, x=x, y=(x[:, 0] > x[:, 1]).astype(int))


class Project:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "sweep.yaml"
        save_points(folder / "train.npz", 24, 0)
        save_points(folder / "test.npz", 4, 1)
        (folder / "code.py").write_text(CODE)

    def write(self, models, train=None, **sections):
        """Each model's keys are added to those of a linear one with a file of its own."""
        usual = {"build": "code.py:linear", "normalize": "none"}
        sweep = {
            "output": "run",
            "dataset": {"path": "test.npz"},
            "models": {n: usual | {"weights": f"made/{n}.pt"} | m for n, m in models.items()},
            "noise": {"measure": "gaussian", "sigma": 0.25},
            "sampling": {"n0": 2, "n": 10},
            "resources": {"gpus_per_worker": 0},
            "train": {"dataset": {"path": "train.npz"}, "epochs": 3, "batch_size": 8}
            | (train or {}),
        }
        self.file.write_text(json.dumps(sweep | sections))
        return self.file

    def train(self, models, train=None, **sections):
        """The bytes of each checkpoint that is made."""
        sweep = read_sweep(self.write(models, train, **sections), lambda key, _: key == "weights")
        return {path.stem: path.read_bytes() for path in checkpoints.train(sweep)}
