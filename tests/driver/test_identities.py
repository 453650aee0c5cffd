"""Models that differ, or change, in ways that the hashed files do not show."""

import importlib
from contextlib import suppress

import pytest
import torch

import raycert
from raycert.driver.recorder import Recorder
from tests.projects import Project

BESIDE = """
import pathlib, torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        sign = float(pathlib.Path(__file__).with_name("sign.txt").read_text())
        %s

    def forward(self, x):
        return torch.stack([0 * x[:, 0], self.score(x[:, :1])[:, 0]], 1)
"""
LAYER = "layer = torch.nn.Linear(1, 1, bias=False); layer.weight.data.fill_(sign); "
REGISTERED = LAYER + "self.score = layer"
IN_A_LIST = LAYER + "self.members = [layer]; self.score = lambda x: self.members[0](x)"
IN_A_CLOSURE = "self.score = lambda x: sign * x"


def builder(project, folder, how, sign):
    (project.folder / folder).mkdir(exist_ok=True)
    (project.folder / folder / "net.py").write_text(BESIDE % how)
    (project.folder / folder / "sign.txt").write_text(str(sign))
    return {"build": f"{folder}/net.py:Net"}


def certified(run):
    return run.accuracy.to_pandas().groupby("model").certified.max().to_dict()


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    project.sweep["models"] = {}
    return project


@pytest.mark.parametrize(("how", "sigma"), [(REGISTERED, 0.5), (IN_A_CLOSURE, 0.25)])
def test_copies_of_one_builder_do_not_share_a_model(project, how, sigma):
    own_noise = {"noise": {"measure": "gaussian", "sigma": sigma}}
    models = {
        "bad": builder(project, "b", how, -1) | own_noise,
        "good": builder(project, "g", how, 1),
    }
    found = certified(project.submit(models=models))
    assert (found["bad"], found["good"] > 8) == (0, True)


def test_copies_that_turn_out_the_same_are_refused(project):
    with pytest.raises(raycert.InputError, match="the same classifier as 'a'"):
        project.submit(models={name: builder(project, name, REGISTERED, 1) for name in "ab"})


def test_weights_in_a_plain_list_are_part_of_the_identity(project):
    assert certified(project.submit(models={"m": builder(project, "m", IN_A_LIST, 1)}))["m"] > 8
    assert certified(project.submit(models={"m": builder(project, "m", IN_A_LIST, -1)}))["m"] == 0


@pytest.mark.parametrize("with_weights", [False, True])
def test_a_change_that_no_hash_sees_starts_again_and_nothing_is_lost(project, with_weights, capsys):
    how = IN_A_CLOSURE + "; self.unused = torch.nn.Parameter(torch.zeros(1))"
    torch.save({"unused": torch.ones(1)}, project.folder / "w.pt")
    weights = {"weights": "w.pt", "normalize": "none"} if with_weights else {}
    before = project.submit(models={"m": builder(project, "m", how, 1) | weights}).accuracy
    builder(project, "m", how, -1)
    assert certified(project.submit())["m"] == 0
    assert "it gives other logits than before" in " ".join(capsys.readouterr().err.split())
    builder(project, "m", how, 1.00001)  # as another device might round
    assert project.submit().accuracy == before
    assert project.last_attempt()["draws"] == 0


def test_a_module_that_was_imported_before_an_edit_runs_as_it_is_now(project, monkeypatch):
    builder(project, "m", IN_A_CLOSURE, 1)
    file = (project.folder / "m/net.py").rename(project.folder / "m/notebook_net.py")
    monkeypatch.syspath_prepend(file.parent)
    theirs = importlib.import_module("notebook_net").Net
    file.write_text(BESIDE % "self.score = lambda x: -x")
    assert certified(project.submit(models={"m": {"build": "notebook_net:Net"}}))["m"] == 0
    assert importlib.import_module("notebook_net").Net is theirs


def test_a_change_after_planning_adds_no_votes(project, monkeypatch):
    model = builder(project, "m", IN_A_CLOSURE, 1)
    begin = Recorder.begin
    monkeypatch.setattr(
        Recorder, "begin", lambda *all: builder(project, "m", IN_A_CLOSURE, -1) and begin(*all)
    )
    with pytest.raises(raycert.InputError, match="other logits than when the run was planned"):
        project.submit(models={"m": model})
    assert project.stored_rows() == 0

    monkeypatch.undo()  # with no votes at stake, the changed model is simply the model
    assert certified(project.submit())["m"] == 0


@pytest.mark.parametrize(
    "logits",
    [
        "torch.cat([x[:, :1] * sign, 0 * x[:, :1], torch.full((len(x), 5), -1e9)], 1)",
        "torch.cat([torch.zeros(len(x), 99), x[:, :1] * sign + 1], 1)",
        "x[:, :2] if sign > 0 or (x < 0).any() else None",
    ],
    ids=["masked classes", "the last of 100 classes", "no logits any more"],
)
def test_changes_in_awkward_logits_show(project, logits):
    how = f"self.forward = lambda x: {logits}"
    project.submit(models={"m": builder(project, "m", how, 1)})
    builder(project, "m", how, -1)
    with suppress(raycert.InputError):
        project.submit()
    assert raycert.open_run(project.output).cells["current"].to_pylist() == [True, False]


def test_a_finished_cell_that_no_longer_builds_is_not_complete(project):
    torch.save({"score.weight": torch.ones(1, 1)}, project.folder / "w.pt")
    weights = {"weights": "w.pt", "normalize": "none"}
    assert project.submit(models={"m": builder(project, "m", REGISTERED, 1) | weights}).complete
    (project.folder / "m/sign.txt").unlink()
    assert not project.submit().complete


def test_weights_do_not_leak_through_a_builder_that_caches_its_module(project, monkeypatch):
    builder(project, "m", REGISTERED, 1)
    cached = BESIDE % REGISTERED + "import functools; build = functools.cache(Net)"
    (project.folder / "m/cached_net.py").write_text(cached)
    monkeypatch.syspath_prepend(project.folder / "m")
    torch.save({"score.weight": -torch.ones(1, 1)}, project.folder / "w.pt")
    base = {"build": "cached_net:build"}
    tuned = base | {"weights": "w.pt", "normalize": "none"}
    found = certified(project.submit(models={"tuned": tuned, "base": base}))
    assert (found["tuned"], found["base"] > 8) == (0, True)
