"""A new scheme or measure needs its own classes and a line in a table, and nothing else."""

import json
import math
import re
from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import torch
from scipy import stats

from raycert.maths import confidence
from raycert.maths.measures import MEASURES, Gaussian
from raycert.sampling.noise import VoteNoise
from raycert.sampling.perturbations import PERTURBATIONS, Perturbation
from raycert.schemes import SCHEMES, Evidence, Scheme
from raycert.sweep import expand
from raycert.sweep.reader import read_sweep
from raycert.work import Piece
from tests.projects import Project
from tests.runs import raycert
from tests.support import ROOT


class Halves(Scheme):
    """Two stages of n draws. The label is bounded by the worse of them."""

    name = "halves"

    @property
    def stages(self):
        return self.n, self.n

    def evidence(self, votes, certify):
        rows = self.unbroken(votes)
        top, _ = rows.split(rows.label, rows.counts)
        low = confidence.lower(top.reshape(-1, 2).min(1), self.n, certify.alpha)
        return Evidence(
            rows.example[::2], rows.label[::2], rows.label[::2], rows.n[::2], low, 1 - low
        )

    def unanimous_bounds(self, certify):
        low = confidence.lower(self.n, self.n, certify.alpha)
        return low, 1 - low


@dataclass(frozen=True)
class Mirrored(Gaussian):
    """The model sees the noisy input times `factor`, which changes none of the theorems."""

    factor: float = field(default=-1.0, kw_only=True)
    name = "mirrored"


class Mirroring(Perturbation):
    def draw(self, stream, rows):
        return stream.normal(rows, self.d) * self.measure.scale

    def apply(self, x, noise, out=None):
        return torch.mul(x + noise, self.measure.factor, out=out)


@pytest.fixture
def toys(monkeypatch):
    monkeypatch.setitem(SCHEMES, "halves", Halves)
    monkeypatch.setitem(MEASURES, "mirrored", Mirrored)
    monkeypatch.setitem(PERTURBATIONS, "mirrored", Mirroring)


def test_a_toy_scheme_and_a_toy_measure_run_from_submit_to_report(tmp_path, toys):
    project = Project(tmp_path)
    project.save_data(project.x, 1 - project.y)  # right only for a model that sees mirror images
    project.change(sampling={"scheme": "halves"}, noise=[{"measure": "mirrored", "sigma": 0.5}])
    assert raycert("plan", project.file).exit_code == 0
    run = project.submit(certify={"certificates": "neyman_pearson"})
    assert (
        run.cells["clean_accuracy"][0].as_py() == 0 < run.cells["noisy_accuracy"][0].as_py() - 0.6
    )

    votes = run.votes.to_pylist()
    right = [dict(zip(v["classes"], v["counts"], strict=True)).get(v["label"], 0) for v in votes]
    worse = np.reshape(right, (-1, 2)).min(1)
    radii = np.maximum(0.5 * stats.norm.ppf(stats.beta.ppf(0.001, worse, 301 - worse)), 0)
    assert run.certificates["radius"].to_pylist() == pytest.approx(radii, abs=1e-6)
    assert 0 < radii.max() <= np.abs(project.x[:, 0]).max()

    status = json.loads(raycert("status", project.output, "--json").stdout)
    assert (status["complete"], status["cells"][0]["draws"]) == (True, 12 * 600)
    report = json.loads(raycert("report", project.output, "--format", "json").stdout)
    assert [row["certified"] for row in report["accuracy"]] == [
        sum(radii > r) for r in (0, 0.25, 0.5)
    ]
    assert "mirrored sigma=0.5" in raycert("report", project.output).stdout
    assert raycert("verify", project.output, "--all").exit_code == 0


def test_every_parameter_of_a_measure_is_in_the_id_and_in_the_noise(tmp_path, toys):
    [cell] = expand.cells(read_sweep(Project(tmp_path).file), (4,))
    measures = [Mirrored(0.5), Mirrored(0.5, factor=2.0), Mirrored(0.5, factor=math.pi)]
    assert len({replace(cell, measure=measure).id for measure in measures}) == 3
    noises = (VoteNoise(measure, 4, 0, torch.device("cpu")) for measure in measures)
    assert len({next(noise.blocks(Piece(0, 0, 0, 1)))[0, 0].item() for noise in noises}) == 3


def test_no_other_package_branches_on_a_schemes_name():
    names = "|".join([*SCHEMES, "exhaustive"])
    branch = re.compile(
        rf"""(==|!=|\bin)\s*[(\[{{]?["']({names})["']|isinstance\(.*\b({names})\b""", re.I
    )
    files = [file for file in ROOT.glob("raycert/**/*.py") if file.parent.name != "schemes"]
    assert branch.search('if sampling.scheme == "fixed":')
    assert [file.name for file in files if branch.search(file.read_text())] == []
