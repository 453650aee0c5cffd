import gc
import json
from pathlib import Path

import matplotlib.figure
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset

import raycert
from tests.projects import Project
from tests.runs import raycert as command
from tests.support import ROOT

RADII = [0, 0.25, 0.5]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path, examples=30).change(
        sampling={"scheme": "adaptive", "n": 2000, "seed": 5}
    )


def linear(sign=1.0):
    layer = torch.nn.Linear(4, 2, bias=False)
    layer.weight.data = torch.tensor([[0.0] * 4, [sign, 0, 0, 0]])
    return layer


def votes(run):
    return run.votes.drop_columns(["cell_id", "seconds"]).to_pylist()


def dataset(project):
    return TensorDataset(torch.from_numpy(project.x), torch.from_numpy(project.y))


@pytest.mark.parametrize(
    "form",
    [
        lambda data: DataLoader(data, 7),
        lambda data: DataLoader(data, 7, shuffle=True),
        lambda data: data,
        lambda data: tuple(tensor.numpy() for tensor in data.tensors),
        lambda data: DataLoader([{"pixel_values": x, "label": y} for x, y in data], 8),
        lambda data: iter(DataLoader(data, 4)),
    ],
    ids=["loader", "shuffled", "dataset", "arrays", "dicts", "iterator"],
)
def test_it_gives_the_votes_of_a_submit(project, form):
    submitted = project.submit()
    run = raycert.Smoothed(linear(), scale=0.5, seed=5).evaluate(
        form(dataset(project)), RADII, n=2000
    )
    assert votes(run) == votes(submitted)
    assert run.accuracy["certified"] == submitted.accuracy["certified"]


def test_a_stored_evaluation_resumes_but_not_for_another_model(project):
    def evaluate(sign, radii):
        g = raycert.Smoothed(lambda x: linear(sign)(x), scale=0.5)
        return g.evaluate(dataset(project), radii, n=2000, output=project.output)

    first = evaluate(1, RADII)
    assert (votes(evaluate(1, RADII)), project.last_attempt()["draws"]) == (votes(first), 0)
    assert evaluate(1, [*RADII, 0.75]).complete
    assert max(evaluate(-1, RADII).accuracy["certified"].to_pylist()) == 0
    assert command("report", project.output).exit_code == 0
    assert "was in memory" in command("verify", project.output).stderr


def test_without_an_output_nothing_stays(project):
    run = raycert.Smoothed(linear(), scale=0.5).evaluate(dataset(project), 0.1, n=100)
    folder = Path(run.uri)
    assert len(run.accuracy) == 2
    del run
    gc.collect()
    assert not folder.exists()


def test_data_outside_the_usual_bounds_gains_nothing_from_them(project):
    g = raycert.Smoothed(linear(), scale=3, seed=0)
    x, y = project.x * 30, project.y
    before = g.evaluate((x, y), {"l1": [4]}, n=500, output=project.output).certificates["radius"]
    command("certify", project.output, "--within-bounds")
    assert raycert.open_run(project.output).certificates["radius"] == before


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((np.zeros((3, 4), "f4"), [0, 1]), "3 inputs and 2 labels"),
        ((np.zeros((3, 4), "u1"), [0, 1, 1]), "x / 255"),
        ((np.zeros((2, 4), "f4"), np.eye(2)), "argmax"),
        ((np.full((2, 4), np.nan), [0, 1]), "NaN"),
        ((np.zeros((2, 4), "f4"), [0, 5]), "label 5"),
        (DataLoader(torch.zeros(3, 4)), "inputs, labels"),
        ([(object(), 0)] * 3, "ToTensor"),
        (iter([]), "no examples"),
        (7, "give a DataLoader"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(raycert.InputError, match=message):
        raycert.Smoothed(linear(), scale=0.5).evaluate(data, n=100)


def test_a_run_shows_and_plots_itself(project):
    project.sweep["models"] = {"<b>$x_$": project.sweep["models"]["linear"]}
    run = project.submit(certify={"radii": {"l2": RADII, "l1": RADII}})
    html = run._repr_html_()
    assert ("<table>" in html, "&lt;b&gt;$x_$" in html, "<b>" in html) == (True, True, False)
    figure = run.plot()
    assert (len(figure.axes), figure._repr_png_()[:4]) == (2, b"\x89PNG")

    own = matplotlib.figure.Figure()
    axes = own.subplots()
    assert run.plot(axes, norm=["l2"], certificate="tv") is own
    own.savefig(project.folder / "own.png")
    x, y = axes.lines[0].get_data()
    assert y[x == 0.25] == pytest.approx(100 * run.accuracy["certified_accuracy"][1].as_py())
    with pytest.raises(raycert.InputError, match="2 panels"):
        run.plot(axes)


def test_a_list_of_norms_gets_the_same_radii(project):
    run = raycert.Smoothed(linear(), scale=0.5).evaluate(
        dataset(project), [0.1], norm=["l1", "L2"], n=50
    )
    assert set(run.accuracy["norm"].to_pylist()) == {"l1", "l2"}


def test_submit_takes_a_dict_and_explains_its_mistakes(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    assert raycert.submit(project.sweep, inline=True).complete
    mistyped = project.sweep | {"sampling": {"shceme": "fixed"}}
    for call in (lambda: raycert.Sweep(**mistyped), lambda: raycert.submit(mistyped, inline=True)):
        with pytest.raises(raycert.InputError, match=r"sampling.shceme: .* did you mean 'scheme'"):
            call()
    assert "OUTDATED" in command("status", project.output).stdout


@pytest.mark.slow
def test_the_example_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells = json.loads((ROOT / "jobs/notebook.ipynb").read_text())["cells"]
    scope = {}
    for cell in cells:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), scope)
    assert scope["run"].accuracy["certified_accuracy"][0].as_py() > 0.5
