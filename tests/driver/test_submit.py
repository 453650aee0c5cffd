"""What a user does with one output over time."""

import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest
import torch

import raycert
from raycert.driver import cell_jobs
from tests.projects import LINEAR, Project, counts

TABLES = ["cells", "votes", "certificates", "accuracy", "failures"]


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def with_weights(project, first_row):
    torch.save({"weight": torch.tensor([[0.0] * 4, first_row])}, project.folder / "w.pt")
    model = project.sweep["models"]["linear"] | {"weights": "w.pt", "normalize": "none"}
    return project.change(models={"linear": model})


def test_the_same_command_again_samples_nothing(project):
    first = counts(project.submit())
    assert project.last_attempt()["draws"] == 12 * 320
    assert counts(project.submit()) == first
    assert project.last_attempt()["draws"] == 0
    assert project.stored_rows() == 24


def test_another_sigma_and_more_examples_sample_only_what_is_missing(project):
    project.submit(dataset={"limit": 8})
    grown = project.submit(
        dataset={"limit": 12}, noise=[{"measure": "gaussian", "sigma": [0.5, 1]}]
    )
    assert project.last_attempt()["draws"] == (4 + 12) * 320
    assert grown.complete
    assert counts(grown) == counts(project.submit(output="fresh"))


def test_other_questions_cost_no_draws(project):
    project.submit()
    run = project.submit(certify={"alpha": 0.01, "bound": "two_class", "radii": {"linf": "1/255"}})
    assert project.last_attempt()["draws"] == 0
    assert set(run.accuracy["norm"].to_pylist()) == {"linf"}


def test_fewer_examples_leave_the_others_out_of_the_results(project):
    project.submit()
    run = project.submit(dataset={"every": 4})
    assert set(run.certificates["example"].to_pylist()) == {0, 4, 8}
    assert set(run.accuracy["examples"].to_pylist()) == {3}
    assert len(run.votes) == 24


def test_changed_weights_supersede_a_cell_and_the_old_ones_bring_it_back(project):
    good = with_weights(project, [1.0, 0, 0, 0]).submit().accuracy
    run = with_weights(project, [-1.0, 0, 0, 0]).submit()
    assert project.last_attempt()["draws"] == 12 * 320
    assert run.cells["current"].to_pylist() == [True, False]
    assert set(run.accuracy["certified"].to_pylist()) == {0}
    for table in ("certificates", "accuracy"):
        stored = pd.read_parquet(project.output / table)
        assert set(stored.cell_id) == {run.cells["cell_id"][0].as_py()}

    assert with_weights(project, [1.0, 0, 0, 0]).submit().accuracy == good
    assert project.last_attempt()["draws"] == 0


def test_weights_that_a_builder_loads_itself_count_too(project):
    own = project.folder / "own.txt"
    builder = f"\ndef build_own():\n    return build(eval(open({str(own)!r}).read()))\n"
    (project.folder / "model.py").write_text(LINEAR + builder)
    project.change(models={"linear": {"build": "model.py:build_own"}})
    own.write_text("[1.0, 0, 0, 0]")
    assert project.submit().accuracy["certified"][0].as_py() > 8
    own.write_text("[-1.0, 0, 0, 0]")
    assert project.submit().accuracy["certified"][0].as_py() == 0


def test_only_examples_whose_data_changed_are_sampled_again(project):
    project.submit()
    x, y = project.x.copy(), project.y.copy()
    x[3] *= -1
    y[5] = 1 - y[5]
    project.save_data(x, y)
    run = project.submit()
    assert project.last_attempt()["draws"] == 2 * 320
    assert run.certificates == project.submit(output="fresh").certificates


def test_a_moved_project_with_renamed_models_keeps_its_votes(project, tmp_path):
    project.submit()
    moved = Project(shutil.move(project.folder, tmp_path / "elsewhere {x}"))
    moved.sweep["models"] = {"renamed": moved.sweep["models"]["linear"]}
    assert set(moved.submit().accuracy["model"].to_pylist()) == {"renamed"}
    assert moved.last_attempt()["draws"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["fixed", "adaptive"])
def test_votes_depend_on_neither_batch_size_nor_units(project, monkeypatch, scheme):
    project.change(sampling={"scheme": scheme, "n": 9000})
    whole = counts(project.submit(resources={"batch_size": 1000}))
    monkeypatch.setattr(cell_jobs, "UNIT_SECONDS", 1e-9)
    monkeypatch.setattr(cell_jobs, "SHORTEST_UNIT_SECONDS", 1e-9)
    assert counts(project.submit(output="cut", resources={"batch_size": 77})) == whole
    assert counts(project.submit(output="seed", sampling={"seed": 1})) != whole


@pytest.mark.slow
def test_adaptive_gives_the_fixed_table_from_far_fewer_draws(tmp_path):
    project = Project(tmp_path, 200)
    fixed = project.submit(sampling={"n0": 2000, "n": 20_000}).accuracy["certified"].to_numpy()
    adaptive = project.submit(sampling={"scheme": "adaptive"})
    assert project.last_attempt()["draws"] < 200 * 20_000 / 5
    assert np.abs(adaptive.accuracy["certified"].to_numpy() - fixed).max() <= 3
    assert set(adaptive.certificates["outcome"].to_pylist()) == {"certified", "not_certified"}


@pytest.mark.slow
@pytest.mark.parametrize("bound", ["one_class", "two_class"])
def test_an_added_radius_ends_as_if_it_had_been_there(tmp_path, bound):
    project = Project(tmp_path, 60).change(
        sampling={"scheme": "adaptive", "n": 5000}, certify={"bound": bound}
    )
    project.submit(certify={"radii": {"l2": [0.25]}})
    before = project.last_attempt()["draws"]
    extended = project.submit(certify={"radii": {"l2": [0.25, 0.7], "linf": 0.05}})
    added = project.last_attempt()["draws"]
    fresh = project.submit(output="fresh")
    assert added > 0
    assert before + added == project.last_attempt()["draws"]
    assert counts(extended) == counts(fresh)
    assert extended.accuracy == fresh.accuracy

    project.submit(certify={"radii": {"l2": [0.25]}})
    assert project.last_attempt()["draws"] == 0


def test_pandas_and_duckdb_read_every_table_as_it_is(project):
    run = project.submit(noise=[{"measure": "gaussian", "sigma": [0.5, 1]}])
    for table in TABLES:
        expected, folder = getattr(run, table), project.output / table
        assert list(pd.read_parquet(folder).columns) == expected.column_names
        assert len(pd.read_parquet(folder)) == len(expected)
        assert len(duckdb.read_parquet(f"{folder}/*").fetchall()) == len(expected)


def test_a_sweep_built_in_python_is_the_same_sweep(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    built = raycert.submit(raycert.Sweep(**project.sweep | {"output": "built"}), inline=True)
    assert counts(built) == counts(project.submit())
    assert raycert.open_run("built").accuracy == built.accuracy
