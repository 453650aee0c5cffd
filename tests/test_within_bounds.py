"""l1 radii for an attacker who stays within the data's bounds, through every command."""

import json
import shutil

import numpy as np
import pytest

from raycert import open_run
from tests.projects import Project, counts
from tests.runs import raycert
from tests.test_grids import said
from tests.verify.test_verify import edit

D = 16
NAMED = "within bounds"
RADII = [0, 2, 3, 4, 5]
# Class 1 where the mean passes one half. Each value of an attack can move it by only 1 / D.
MEAN = """
import torch

class build(torch.nn.Module):
    def __init__(self, w):
        super().__init__()

    def forward(self, x):
        return torch.stack([0.5 - x.mean(1), x.mean(1) - 0.5], 1)
"""
ONES = np.array([0, 1, 2, 3, 4, 12, 13, 14, 15, 16])  # in each example; its other values are 0


def black_and_white(folder, **sections):
    project = Project(folder, w=[0] * D, model=MEAN)
    project.save_data(255 * (np.arange(D) < ONES[:, None]).astype(np.uint8), ONES // 9)
    return project.change(
        dataset={"bounds": [0, 1]},
        noise=[{"measure": "gaussian", "sigma": 1}],
        sampling={"n": 4000},
        certify={"certificates": "neyman_pearson", "radii": {"l1": RADII}},
    ).change(**sections)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    project = black_and_white(tmp_path_factory.mktemp("bounds"))
    project.submit()
    return project.output


@pytest.fixture
def bounded(plain, tmp_path):
    run = shutil.copytree(plain, tmp_path / "run")
    assert NAMED in said("certify", run, "--within-bounds")
    return run


def radii(run):
    return open_run(run).certificates.sort_by("example")["radius"].to_numpy()


def test_the_same_votes_give_larger_radii_that_are_still_true(plain, bounded):
    assert counts(open_run(bounded)) == counts(open_run(plain))
    assert set(open_run(bounded).certificates["within_bounds"].to_pylist()) == {True}
    whole, part = np.divmod(radii(plain) ** 2, 1)
    assert radii(bounded) == pytest.approx(whole + np.sqrt(part), rel=1e-6)
    assert radii(plain).max() < 2 < 3 < radii(bounded).max()
    assert (radii(bounded) < np.abs(ONES - D / 2)).all()
    said("verify", bounded, "--stages", 1)


@pytest.mark.slow
def test_asking_in_the_sweep_draws_nothing_more(tmp_path):
    project = black_and_white(tmp_path)
    before = project.submit().certificates["radius"].to_numpy().max()
    after = project.submit(certify={"within_bounds": True}).certificates["radius"].to_numpy().max()
    assert (project.last_attempt()["draws"], after > before) == (0, True)


@pytest.mark.parametrize("form", ["terminal", "markdown", "latex"])
def test_tables_name_it(plain, form):
    assert NAMED in said("report", plain, "--format", form, "--within-bounds")
    assert NAMED not in said("report", plain, "--format", form)


@pytest.mark.slow
def test_records_the_page_and_figures_name_it(plain, bounded, tmp_path, monkeypatch):
    rows = json.loads(raycert("report", plain, bounded, "--format", "json").stdout)["accuracy"]
    assert {(row["within_bounds"], row["certified"] > 0) for row in rows if row["radius"] == 3} == {
        (False, False),
        (True, True),
    }
    assert "within_bounds" in raycert("report", bounded, "--format", "csv").stdout
    plot, page = tmp_path / "curves.svg", tmp_path / "page.html"
    said("report", bounded, "--plot", plot, "--html", page)
    assert NAMED in plot.read_text().lower()
    assert NAMED in page.read_text()


def test_verdicts_and_logs_name_it(plain, bounded, tmp_path):
    question = "--norm", "l1", "--radius", 2, "--min-accuracy", 0.1
    assert NAMED in said("check", plain, *question, "--within-bounds")
    assert NAMED not in said("check", bounded, *question, "--no-within-bounds", exit_code=3)
    said("export", bounded, "--norm", "l1", "--output", tmp_path / "logs")
    [log] = (tmp_path / "logs").iterdir()
    assert "within_bounds" in log.name
    assert NAMED in said("import", log.rename(tmp_path / "log.tsv"), "--output", tmp_path / "new")
    assert NAMED in said("check", tmp_path / "new", *question)


@pytest.mark.slow
def test_adaptive_sampling_stops_for_it(tmp_path):
    project = black_and_white(tmp_path, sampling={"scheme": "adaptive", "n": 100_000})
    project.submit(certify={"radii": {"l1": 2.3}})
    run = project.submit(certify={"within_bounds": True})
    # An l2 radius of |ones - 8| / 4 is true. Within bounds, 2.3 takes one of sqrt(2.09) = 1.45.
    assert (radii(project.output) > 2.3).tolist() == (np.abs(ONES - 8) >= 6).tolist()
    assert 0 < project.last_attempt()["draws"] < sum(run.votes["n"].to_pylist()) < 100_000


@pytest.mark.slow
def test_the_attack_stays_within_the_bounds(plain, bounded):
    told = said("attack", bounded, "--steps", 3)
    assert f"l1 radius {NAMED}" in told
    assert NAMED not in said("attack", plain, "--steps", 1, "--examples", 1)
    edit(bounded / "certificates", lambda _: {"radius": 8.5}, example=0)
    assert "example 0, l1 radius 8.5" in said("attack", bounded, "--steps", 3)


@pytest.mark.slow
@pytest.mark.parametrize(("within_bounds", "survived"), [(True, "100.0"), (False, "0.0")])
def test_a_class_that_lies_beyond_the_bounds_is_out_of_its_reach(tmp_path, within_bounds, survived):
    project = black_and_white(
        tmp_path, certify={"radii": {"l1": 40}, "within_bounds": within_bounds}
    )
    (tmp_path / "model.py").write_text(MEAN.replace("0.5", "1.5"))
    project.save_data(project.x, 0 * project.y)
    project.submit()
    assert f"under attack {survived}" in said(
        "attack", project.output, "--steps", 3, "--examples", 3
    )
