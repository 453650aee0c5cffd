"""A small project on disk, as a user would have it: vectors, a linear model and a sweep file."""

import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import raycert

LINEAR = '''
import torch

def build(w):
    """Class 1 where w . x > 0. Any symmetric noise leaves that boundary where it is."""
    layer = torch.nn.Linear(len(w), 2, bias=False)
    layer.weight.data = torch.tensor([[0.0] * len(w), w])
    return layer
'''


class Project:
    def __init__(self, folder, examples=12, w=(1.0, 0.0, 0.0, 0.0), model=LINEAR):
        self.folder = Path(folder)
        self.folder.mkdir(exist_ok=True)
        self.file, self.output = self.folder / "sweep.yaml", self.folder / "run"
        x = np.random.default_rng(0).uniform(-1, 1, (examples, len(w))).astype(np.float32)
        self.save_data(x, (x @ np.array(w) > 0).astype(int))
        (self.folder / "model.py").write_text(model)
        self.sweep = {
            "output": "run",
            "dataset": {"path": "data.npz", "bounds": [-100, 100]},
            "models": {"linear": {"build": "model.py:build", "args": {"w": list(w)}}},
            "noise": [{"measure": "gaussian", "sigma": 0.5}],
            "sampling": {"n0": 20, "n": 300},
            "certify": {"radii": {"l2": [0, 0.25, 0.5]}},
            "resources": {"gpus_per_worker": 0},
        }
        self.change()

    def save_data(self, x, y):
        self.x, self.y = x, y
        np.savez(self.folder / "data.npz", x=x, y=y)

    def change(self, **sections):
        """Merge keys into the sweep's sections, or replace those that are not mappings."""
        for name, value in sections.items():
            is_mapping = isinstance(value, dict) and name in self.sweep
            self.sweep[name] = self.sweep[name] | value if is_mapping else value
        self.file.write_text(json.dumps(self.sweep, indent=1))
        self.output = self.folder / self.sweep["output"]
        return self

    def submit(self, **sections):
        return raycert.submit(self.change(**sections).file, inline=True)

    def start(self, *flags, **options):
        """`raycert submit` as a process of its own."""
        command = [sys.executable, "-m", "raycert", "submit", str(self.file), *flags]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, **pipes | options)

    def wait_for_votes(self, process):
        wait_until(lambda: process.poll() is not None or self.stored_rows())
        assert process.poll() is None, process.communicate()

    def stored_rows(self):
        """Rows in the files themselves, repeats included."""
        return sum(pq.read_metadata(f).num_rows for f in self.output.glob("votes/*.parquet"))

    def last_attempt(self):
        return json.loads(max(self.output.glob("attempts/*.json")).read_text())


def counts(run):
    """The votes without their timings, to compare runs by."""
    return run.votes.drop_columns(["seconds", "device"]).to_pylist()


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
