"""One seed of a model is a cell like any other."""

import numpy as np
import pandas as pd
import pytest

import raycert
from tests.projects import Project

BY_SEED = """
import torch

def build(seed):
    layer = torch.nn.Linear(4, 2, bias=False)
    layer.weight.data = torch.zeros(2, 4)
    layer.weight.data[1, seed] = 1
    return layer
"""


def test_each_seed_is_stored_and_served_apart(tmp_path):
    project = Project(tmp_path, model=BY_SEED)
    model = {"build": "model.py:build", "args": {"seed": "{seed}"}, "seeds": [0, 1]}
    project.sweep["models"] = {"ours": model}
    project.submit()
    for table in ("accuracy", "certificates"):
        assert set(pd.read_parquet(project.output / table).model_seed) == {0, 1}

    with pytest.raises(raycert.InputError, match=r"ours \(seed 1\)"):
        raycert.load(project.output, model="ours")
    x = np.float32([[5, -5, 0, 0]])
    served = [raycert.load(project.output, model=f"ours (seed {seed})") for seed in (0, 1)]
    assert [int(g.predict(x, n=100)[0]) for g in served] == [1, 0]
