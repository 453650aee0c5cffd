"""Under a reduced precision, tuning must not change which classifier votes."""

import json

import numpy as np
import pytest
import torch

from raycert.data import Example
from raycert.maths.measures import Gaussian
from raycert.sampling.sampler import Sampler
from raycert.work import CellError, Piece
from tests.projects import Project, counts
from tests.runs import raycert

NORMED = """
import torch
from torch import nn

def build():
    torch.manual_seed(1)
    norm = nn.BatchNorm2d(8)
    norm.running_mean.normal_(0, 0.3), norm.running_var.uniform_(0.3, 3)
    layers = nn.Conv2d(3, 8, 3), norm, nn.ReLU(), nn.Flatten(), nn.Linear(8 * 4 * 4, 3)
    return nn.Sequential(*layers).eval()
"""
SHAPE, NOISE = (3, 6, 6), Gaussian(1.0)
IMAGE = Example(np.random.default_rng(0).random(SHAPE, "f4"), 0, "")
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def normed():
    scope = {}
    exec(NORMED, scope)
    return scope["build"]()


def votes(sampler, draws_ahead):
    [tally] = sampler.sample(lambda _: IMAGE, NOISE, 0, [Piece(0, 0, 0, 4096)], draws_ahead).tallies
    return tally.by_class


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("arithmetic", ["as_built", "folded", None])
def test_no_amount_of_work_ahead_changes_the_arithmetic(device, arithmetic):
    samplers = [
        Sampler(normed(), SHAPE, device=device, precision="bfloat16", arithmetic=arithmetic)
        for _ in range(2)
    ]
    untuned, tuned = votes(samplers[0], 0), votes(samplers[1], 10**7)
    for sampler in samplers:
        assert sampler.arithmetic == (arithmetic or "folded")
        assert ("folded" in sampler.engine.name) == (arithmetic != "as_built")
    # A GPU's kernels round their sums differently, but all use the same weights.
    assert (untuned - tuned).total() <= (0 if device == "cpu" else 20)


def test_the_two_arithmetics_are_different_classifiers():
    as_built, folded = (
        votes(Sampler(normed(), SHAPE, precision="bfloat16", arithmetic=each), 0)
        for each in ("as_built", "folded")
    )
    assert as_built != folded


def test_a_model_that_cannot_fold_stays_as_built_and_refuses_a_folded_cell():
    plain = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(108, 2))
    sampler = Sampler(plain, SHAPE, precision="bfloat16")
    votes(sampler, 0)
    assert sampler.arithmetic == "as_built"
    with pytest.raises(CellError, match="folding fails"):
        votes(Sampler(plain, SHAPE, precision="bfloat16", arithmetic="folded"), 0)


def test_a_run_records_its_arithmetic_and_keeps_to_it(tmp_path, monkeypatch):
    project = Project(tmp_path, model=NORMED)
    project.save_data(np.random.default_rng(0).random((6, *SHAPE), "f4"), np.arange(6) % 3)
    project.sweep["models"] = {"net": {"build": "model.py:build", "precision": "bfloat16"}}
    project.change(sampling={"n": 2000}, noise=[{"measure": "gaussian", "sigma": 1}])
    assert project.submit(output="free").cells["arithmetic"].to_pylist() == ["folded"]

    with monkeypatch.context() as patch:  # as a torch that cannot fold this model would begin
        patch.setattr("raycert.sampling.tuning.FIRST_FOLDED", {})
        whole = counts(project.submit(output="whole"))
        project.submit(output="run", dataset={"stop": 3})
    resumed = project.submit(dataset={"stop": 6})
    assert (resumed.cells["arithmetic"].to_pylist(), counts(resumed)) == (["as_built"], whole)
    assert raycert("verify", project.output, "--all").exit_code == 0

    # Format 1 named the engine in its attempts, and nowhere else.
    manifest = json.loads((project.output / "run.json").read_text()) | {"format": 1}
    del manifest["cells"][0]["arithmetic"]
    (project.output / "run.json").write_text(json.dumps(manifest))
    assert project.submit().cells["arithmetic"].to_pylist() == ["as_built"]
    assert project.last_attempt()["draws"] == 0
