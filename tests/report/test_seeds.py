"""Cells that differ only in their model's seed."""

import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from raycert.analysis.compare import Comparison
from raycert.analysis.seeds import Series
from raycert.report.report import Report
from tests.runs import Chosen, make_run, raycert

ASKED = {"certificates": "neyman_pearson", "radii": {"l2": [0.25]}}


def seeds(*right, first=0, **cell):
    """A cell of ten examples for each seed, with so many of them right."""
    return [
        Chosen([1] * count + [0] * (10 - count), model_seed=seed, **cell)
        for seed, count in enumerate(right, first)
    ]


def said(*arguments, form="markdown"):
    result = raycert("report", *arguments, "--format", form)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout) if form == "json" else result.stdout


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The mean is 66.66... and the sample deviation 15.27..., where the population's is 12.47."""
    folder = tmp_path_factory.mktemp("seeds")
    make_run(folder, *seeds(5, 7, 8), **ASKED)
    return folder


@pytest.mark.parametrize(
    ("form", "entry"),
    [
        ("terminal", "66.6 ± 15.3"),
        ("markdown", "| net | 66.6 ± 15.3 |"),
        ("latex", r"net & 66.6{\scriptsize$\,\pm$15.3} \\"),
    ],
)
def test_the_mean_is_rounded_down_and_the_sample_deviation_up(run, form, entry):
    text = said(run, form=form)
    assert entry in text
    assert "mean of 3 seeds" in text
    assert "Clopper" not in text


def test_a_round_deviation_stays_round(tmp_path):
    make_run(tmp_path, *seeds(5, 6, 7), **ASKED)
    assert "| 60.0 ± 10.0 |" in said(tmp_path)


def test_programs_get_the_mean_unrounded(run):
    (row,) = said(run, form="json")["accuracy"]
    shares = [0.5, 0.7, 0.8]
    radius = 0.5 * stats.norm.ppf(0.001 ** (1 / 1000))
    for name, scale in [("certified_accuracy", 1), ("average_radius", radius)]:
        assert row[name] == pytest.approx(scale * np.mean(shares))
        assert row[f"{name}_deviation"] == pytest.approx(scale * stats.tstd(shares))
    assert (row["mean_of_seeds"], row["cell_id"], row["ci_low"]) == ([0, 1, 2], None, None)
    (line,) = csv.DictReader(io.StringIO(said(run, form="csv")))
    assert (line["mean_of_seeds"], line["certified_accuracy"]) == ("0 1 2", str(2 / 3))


def test_each_seed_can_be_shown_or_chosen(run):
    rows = said(run, "--each-seed", form="json")["accuracy"]
    assert [(row["model_seed"], row["certified"]) for row in rows] == [(0, 5), (1, 7), (2, 8)]
    assert "| seed 1 | 70.0 [" in said(run, "--each-seed")
    assert "minus" not in said(run, "--each-seed")
    (row,) = said(run, "--model", "net (seed 1)", form="json")["accuracy"]
    assert (row["model_seed"], row["certified"]) == (1, 7)


@pytest.mark.parametrize("done", [0, 5])
def test_an_unfinished_seed_lowers_and_marks_the_mean_and_gives_no_deviation(tmp_path, done):
    unfinished = Chosen([1] * done + [None] * (10 - done), model_seed=2)
    make_run(tmp_path, *seeds(10, 10), unfinished, *seeds(1, 2, 3, model="b"), **ASKED)
    found = said(tmp_path, form="json")
    row = found["accuracy"][0]
    assert row["certified_accuracy"] == (20 + done) / 30
    assert (row["certified_accuracy_deviation"], row["complete"]) == (None, False)
    assert found["differences"] == []
    text = said(tmp_path, "--table", "paper")
    assert f"net (seed 2), gaussian sigma=0.5 ({done} of 10)" in text
    assert f"| net | {20 + done} of 3 x 10 |" in text
    assert r"\* |" in text


@pytest.mark.parametrize(
    "other", [{"n": 500}, {"first": 1}, {"data": "other"}, {"record": {"precision": "float16"}}]
)
def test_a_seed_with_other_examples_or_settings_is_not_averaged(tmp_path, other):
    make_run(tmp_path, *seeds(5, 7), Chosen([1] * 10, model_seed=2, **other), **ASKED)
    found = said(tmp_path, form="json")
    assert [row["certified_accuracy"] for row in found["accuracy"]] == [0.6, 1]
    assert any(note.startswith("UNEQUAL SEEDS") for note in found["notes"])


def test_fewer_seeds_than_a_rival_are_pointed_out(tmp_path):
    make_run(tmp_path, *seeds(5, 6, 7), *seeds(8, 9, model="b"), Chosen([1] * 10, "c"), **ASKED)
    text = said(tmp_path)
    for row in ("net | mean of 3 seeds", "b | mean of 2 seeds", "c | no seeds", "b: 0, 1."):
        assert row in text


def test_runs_with_other_seeds_are_averaged_and_runs_with_the_same_are_compared(tmp_path):
    make_run(tmp_path / "a", *seeds(2, 4), **ASKED)
    make_run(tmp_path / "b", *seeds(9, first=2), **ASKED)
    make_run(tmp_path / "c", *seeds(8, 10), **ASKED)
    (row,) = said(tmp_path / "a", tmp_path / "b", form="json")["accuracy"]
    assert (row["run"], row["certified_accuracy"]) == ("a + b", 0.5)
    (row,) = said(tmp_path / "a", tmp_path / "c", form="json")["differences"]
    assert (row["run"], row["baseline_run"], row["difference"]) == ("c", "a", 0.6)


@pytest.mark.parametrize(
    ("entry", "rest", "accuracies"),
    [
        ({"build": "/b/net.py:build", "weights": "/b/{seed}.pt", "seeds": [1]}, {}, [0.5]),
        ({"train": {"epochs": 3}}, {"train": {}}, [0.5]),
        ({"args": {"width": 2}}, {}, [0.2, 0.8]),
        ({"build": "/a/net.py:other"}, {}, [0.2, 0.8]),
        ({"train": {"recipe": "consistency"}}, {}, [0.2, 0.8]),
        ({}, {"train": {"epochs": 4}}, [0.2, 0.8]),
    ],
)
def test_runs_are_averaged_only_if_they_define_the_model_alike(tmp_path, entry, rest, accuracies):
    model = {"build": "/a/net.py:build", "weights": "/a/{seed}.pt", "seeds": [0]}
    first = {"models": {"net": model}, "train": {"epochs": 3}}
    second = first | {"models": {"net": model | entry}} | rest
    for name, cells, sweep in ("a", seeds(2), first), ("b", seeds(8, first=1), second):
        run = make_run(tmp_path / name, *cells, **ASKED)
        run.store.write_manifest(run.manifest.model_copy(update={"sweep": sweep}))
    rows = said(tmp_path / "a", tmp_path / "b", form="json")["accuracy"]
    assert [row["certified_accuracy"] for row in rows] == accuracies


def test_best_is_not_averaged_over_other_theorems(tmp_path):
    make_run(tmp_path / "a", *seeds(2), **ASKED)
    make_run(tmp_path / "b", *seeds(8, first=1), **ASKED | {"certificates": "tv"})
    rows = said(tmp_path / "a", tmp_path / "b", "--certificate", "best", form="json")["accuracy"]
    assert [row["certified_accuracy"] for row in rows] == [0.2, 0.8]


def test_the_envelope_takes_the_best_mean_and_never_the_best_seed(tmp_path):
    make_run(tmp_path, *seeds(10, 1, 1, scale=0.25), *seeds(4, 5, 6, scale=1.0), **ASKED)
    (row,) = said(tmp_path, form="json")["envelope"]
    assert (row["scale"], row["certified_accuracy"]) == (1, 0.5)
    assert row["certified_accuracy_deviation"] == pytest.approx(0.1)
    assert "| 50.0 ± 10.0 (1) |" in said(tmp_path)
    rows = said(tmp_path, "--each-seed", form="json")["envelope"]
    assert [(row["model_seed"], row["scale"]) for row in rows] == [(0, 0.25), (1, 1), (2, 1)]


def test_each_seed_is_compared_with_the_same_seed(tmp_path):
    make_run(tmp_path, *seeds(1, 5), *seeds(4, 6, model="b"), **ASKED)
    rows = said(tmp_path, "--each-seed", form="json")["differences"]
    assert [(row["baseline_model_seed"], row["difference"]) for row in rows] == [(0, 0.3), (1, 0.1)]


@pytest.fixture(scope="module")
def series_with(tmp_path_factory):
    """Makes a series from whether each seed certifies each example."""
    (curve,) = Report([make_run(tmp_path_factory.mktemp("one"), Chosen([1]), **ASKED)]).curves

    def make(holds):
        cell = curve.cell.model_copy(update={"examples": holds.shape[1]})
        return Series([replace(curve, cell=cell, radii=1.0 * row) for row in holds], {})

    return make


def test_with_many_examples_a_difference_of_means_is_welchs(series_with):
    shares = [0.60, 0.70, 0.75], [0.40, 0.45, 0.58, 0.50]
    sides = (series_with(np.linspace(0, 1, 200_000) < np.c_[each]) for each in shares)
    (found,) = Comparison(*sides).differences([0.5])
    welch = stats.ttest_ind(*shares, equal_var=False)
    assert (found.ci_low, found.ci_high) == pytest.approx(welch.confidence_interval(), abs=1e-3)
    assert found.p_value == pytest.approx(welch.pvalue, rel=0.01)


@pytest.mark.parametrize("spread_of_seeds", [0, 0.05])
def test_the_interval_of_means_covers_the_true_difference(series_with, spread_of_seeds):
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        difficulty = random.random(200)
        sides = (
            series_with(difficulty < random.normal(mean, spread_of_seeds, (3, 1)))
            for mean in (0.6, 0.45)
        )
        (found,) = Comparison(*sides).differences([0.5])
        covered.append(found.ci_low <= 0.15 <= found.ci_high)
    assert 0.93 <= np.mean(covered) < 1


def test_exported_seeds_are_imported_as_seeds(run, tmp_path):
    raycert("export", run, "--output", tmp_path / "logs")
    logs = sorted((tmp_path / "logs").iterdir())
    assert [log.name for log in logs] == [f"net_seed_{seed}_sigma_0.5.tsv" for seed in range(3)]
    assert "66.6 ± 15.3" in raycert("import", *logs, "--output", tmp_path / "again").stdout
